package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// markerNum is the number of a new store's first manifest until it is whole. That file is made
// before any other, so a directory that has it and no manifest holds nobody's data.
const markerNum = 0

// Listing is the files in a store's directory at one moment.
type Listing struct {
	Dir     vfs.Dir
	Files   map[base.FileKind][]base.FileNum // ours, ascending
	foreign []string
}

// List reads a directory.
func List(dir vfs.Dir) (*Listing, error) {
	names, err := dir.List()
	if err != nil {
		return nil, fmt.Errorf("sift: no store can be read at %s: %w", dir.Path(), err)
	}
	l := &Listing{Dir: dir, Files: map[base.FileKind][]base.FileNum{}}
	for _, name := range names {
		if kind, num, ok := base.ParseFileName(name); ok {
			l.Files[kind] = append(l.Files[kind], num)
		} else if name != vfs.LockName && name != base.ReserveName && name != "lost+found" && !strings.HasPrefix(name, ".") {
			l.foreign = append(l.foreign, name)
		}
	}
	for _, nums := range l.Files {
		slices.Sort(nums)
	}
	return l, nil
}

// UntilStable calls read with fresh listings of a directory until it succeeds, or fails
// twice in the same way. A writer can remove a file, shorten a log or finish a record under a
// reader, but not the same one twice.
func UntilStable(dir vfs.Dir, read func(*Listing) error) error {
	const maxTries = 1000
	var previous error
	for try := 1; ; try++ {
		l, err := List(dir)
		if err != nil {
			return err
		}
		err = read(l)
		if !IsLost(err) && !errors.Is(err, io.EOF) || previous != nil && previous.Error() == err.Error() {
			return err
		}
		if try == maxTries {
			return fmt.Errorf("sift: %s changes too quickly to be read: %v", dir.Path(), err) //nolint:errorlint // It is not damage.
		}
		previous = err
	}
}

// PathOf returns the path of one of a store's files, for messages.
func PathOf(dir vfs.Dir, kind base.FileKind, num base.FileNum) string {
	return filepath.Join(dir.Path(), kind.Name(num))
}

func (l *Listing) has(kind base.FileKind, num base.FileNum) bool {
	_, found := slices.BinarySearch(l.Files[kind], num)
	return found
}

// NextFile returns a number that is greater than every file's.
func (l *Listing) NextFile() (next base.FileNum) {
	for _, nums := range l.Files {
		next = max(next, nums[len(nums)-1])
	}
	return next + 1
}

// NoStore reports whether the directory has none of a store's files, or only those of one
// that was never finished.
func (l *Listing) NoStore() bool {
	return len(l.Files) == 0 || len(l.Files[base.ManifestFile]) == 0 && l.has(base.PartialFile, markerNum)
}

// Vacant reports whether a new store may be made in the directory.
func (l *Listing) Vacant() bool { return l.NoStore() && len(l.foreign) == 0 }

// errNoStore says why there is nothing to open, given that NoStore.
func (l *Listing) errNoStore() error {
	if len(l.foreign) > 0 {
		return fmt.Errorf("%w: %s is not a sift store, and not empty: it holds %q", base.ErrInvalid, l.Dir.Path(), l.foreign[0])
	}
	return fmt.Errorf("sift: no store in %s: %w", l.Dir.Path(), fs.ErrNotExist)
}

// CheckOpenable returns why a writer must leave the directory alone, if it must.
func (l *Listing) CheckOpenable(mayCreate bool) error {
	if l.NoStore() && (!mayCreate || !l.Vacant()) {
		return l.errNoStore()
	}
	return nil
}

// removeFrom removes the files that are numbered first or later. Manifests go first, and
// durably, so that none is ever left naming a missing file.
func (l *Listing) removeFrom(first base.FileNum) error {
	for _, kind := range [...]base.FileKind{base.ManifestFile, base.LogFile, base.TableFile, base.ValueFile, base.KeysFile, base.PartialFile} {
		from, _ := slices.BinarySearch(l.Files[kind], first)
		for _, num := range l.Files[kind][from:] {
			if err := l.Dir.Remove(kind.Name(num)); err != nil {
				return err
			}
		}
		if kind == base.ManifestFile && from < len(l.Files[kind]) {
			if err := l.Dir.Sync(); err != nil {
				return err
			}
		}
	}
	return nil
}

// RemoveNewStore empties the locked directory of a store that nobody has been told of. At every
// step the directory holds the whole store, or files that are marked as none.
func (l *Listing) RemoveNewStore() (err error) {
	if len(l.Files) == 0 {
		return nil
	}
	dir, marker := l.Dir, base.PartialFile.Name(markerNum)
	for _, num := range l.Files[base.ManifestFile] {
		err = cmp.Or(err, dir.Rename(base.ManifestFile.Name(num), marker))
	}
	delete(l.Files, base.ManifestFile)
	if err == nil {
		err = dir.Sync()
	}
	if err == nil {
		err = l.removeFrom(markerNum + 1)
	}
	if err == nil {
		err = dir.Sync()
	}
	if err != nil {
		return err
	}
	return dir.Remove(marker)
}

// SyncManifests makes the manifests durable where they are, for a writer that has no room for its own.
func (l *Listing) SyncManifests() error {
	for _, num := range l.Files[base.ManifestFile] {
		if err := l.Dir.Rewrite(base.ManifestFile.Name(num)); err != nil {
			return err
		}
	}
	return l.Dir.Sync()
}
