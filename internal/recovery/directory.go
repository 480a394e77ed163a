package recovery

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/vfs"
	"github.com/siftkv/sift/wal"
)

// Directory is the files in a store's directory at one moment.
type Directory struct {
	FS      vfs.FS
	Path    string
	Files   map[base.FileKind][]base.FileNum // ours, ascending
	foreign []string
}

// List reads a directory.
func List(files vfs.FS, path string) (*Directory, error) {
	names, err := files.List(path)
	if err != nil {
		return nil, fmt.Errorf("sift: no store can be read at %s: %w", path, err)
	}
	d := &Directory{FS: files, Path: path, Files: map[base.FileKind][]base.FileNum{}}
	for _, name := range names {
		if kind, num, ok := base.ParseFileName(name); ok {
			d.Files[kind] = append(d.Files[kind], num)
		} else if name != base.LockName && name != "lost+found" && !strings.HasPrefix(name, ".") {
			d.foreign = append(d.foreign, name)
		}
	}
	for _, nums := range d.Files {
		slices.Sort(nums)
	}
	return d, nil
}

// PathOf returns the path of one of the store's files.
func (d *Directory) PathOf(kind base.FileKind, num base.FileNum) string {
	return filepath.Join(d.Path, kind.Name(num))
}

func (d *Directory) nextFile() (next base.FileNum) {
	for _, nums := range d.Files {
		next = max(next, nums[len(nums)-1])
	}
	return next + 1
}

// checkOurs refuses a directory that has other files and none of a store's.
func (d *Directory) checkOurs() error {
	if len(d.Files) == 0 && len(d.foreign) > 0 {
		return fmt.Errorf("%w: %s is not a sift store, and not empty: it holds %q", base.ErrInvalid, d.Path, d.foreign[0])
	}
	return nil
}

func (d *Directory) errNoStore() error {
	return fmt.Errorf("sift: no store in %s: %w", d.Path, fs.ErrNotExist)
}

// hasRecords reports whether anything was ever committed to a log.
func (d *Directory) hasRecords(num base.FileNum) (bool, error) {
	log, err := wal.Load(d.FS, base.LogFile, d.PathOf(base.LogFile, num))
	if errors.Is(err, base.ErrCorrupt) || errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	for range log.Records() {
		return true, nil
	}
	return false, nil
}

// creationFiles is how many files a new store has: two logs and a manifest.
const creationFiles = 3

// unborn reports whether the directory holds no more than an interrupted creation leaves.
func (d *Directory) unborn() (bool, error) {
	if len(d.Files[base.TableFile]) > 0 || d.nextFile() > creationFiles+1 {
		return false, nil
	}
	for _, num := range d.Files[base.LogFile] {
		if used, err := d.hasRecords(num); used || err != nil {
			return false, err
		}
	}
	return true, nil
}

// remove removes the files for which unwanted is true. Manifests go first, and durably,
// so that none is ever left naming a missing file.
func (d *Directory) remove(unwanted func(base.FileNum) bool) error {
	for _, kind := range [...]base.FileKind{base.ManifestFile, base.LogFile, base.TableFile} {
		removed := false
		for _, num := range d.Files[kind] {
			if unwanted(num) {
				if err := d.FS.Remove(d.PathOf(kind, num)); err != nil {
					return err
				}
				removed = true
			}
		}
		if removed && kind == base.ManifestFile {
			if err := d.FS.SyncDir(d.Path); err != nil {
				return err
			}
		}
	}
	return nil
}

// MakeDir makes a directory and its parents, if need be, and makes their names durable.
func MakeDir(files vfs.FS, path string) error {
	parent := filepath.Dir(filepath.Clean(path))
	err := files.Mkdir(path)
	if errors.Is(err, fs.ErrNotExist) && parent != filepath.Clean(path) {
		if err = MakeDir(files, parent); err == nil {
			err = files.Mkdir(path)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A parent that we may not read holds no entry of our making.
	if err := files.SyncDir(parent); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}
