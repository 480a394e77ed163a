package recovery

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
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
// That includes later files if the first log is still there: an Open may have trusted a
// first manifest that was readable, but that a power cut then took back.
func (d *Directory) unborn() (bool, error) {
	if len(d.Files[base.TableFile]) > 0 || d.nextFile() > creationFiles+1 && !slices.Contains(d.Files[base.LogFile], 1) {
		return false, nil
	}
	for _, num := range d.Files[base.LogFile] {
		if blank, err := d.isBlank(num); !blank {
			return false, err
		}
	}
	return true, nil
}

// isBlank reports whether a log has only zeros after its header, sound or not. Anything
// else there is somebody's data, even if it cannot be read.
func (d *Directory) isBlank(num base.FileNum) (bool, error) {
	file, err := d.FS.Open(d.PathOf(base.LogFile, num))
	if err != nil {
		return false, err
	}
	defer file.Close()
	body := bufio.NewReader(io.NewSectionReader(file, base.HeaderBytes, file.Size()))
	for {
		if b, err := body.ReadByte(); errors.Is(err, io.EOF) {
			return true, nil
		} else if err != nil || b != 0 {
			return false, err
		}
	}
}

// removeUnborn empties an unborn store. The later files go first, and durably, since without
// the first log they would look like what is left of a real store.
func (d *Directory) removeUnborn() error {
	if len(d.Files) == 0 {
		return nil
	}
	if err := d.remove(func(num base.FileNum) bool { return num > creationFiles }); err != nil {
		return err
	}
	if err := d.FS.SyncDir(d.Path); err != nil {
		return err
	}
	return d.remove(func(num base.FileNum) bool { return num <= creationFiles })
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
// It syncs every parent, since one that exists may be the work of a call that was cut short.
func MakeDir(files vfs.FS, path string) error {
	if err := makeDirs(files, path); err != nil {
		return err
	}
	for dir := filepath.Clean(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if err := syncName(files, dir); err != nil {
			return err
		}
	}
	return nil
}

// syncName makes a directory's own name durable.
func syncName(files vfs.FS, dir string) error {
	err := files.SyncDir(filepath.Dir(filepath.Clean(dir)))
	// A parent that we may not read, or on a read-only file system, holds no entry of our making.
	for _, harmless := range []error{fs.ErrPermission, errors.ErrUnsupported, syscall.EROFS, syscall.EINVAL} {
		if errors.Is(err, harmless) {
			return nil
		}
	}
	return err
}

func makeDirs(files vfs.FS, path string) error {
	parent := filepath.Dir(filepath.Clean(path))
	err := files.Mkdir(path)
	if errors.Is(err, fs.ErrNotExist) && parent != filepath.Clean(path) {
		if err = makeDirs(files, parent); err == nil {
			err = files.Mkdir(path)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
