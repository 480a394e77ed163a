package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// UnlimitedBytes is what [Dir.FreeBytes] returns where no limit is known. It leaves room for sums.
const UnlimitedBytes int64 = 1 << 60

// IsFull reports whether err says that a disk or a quota is full.
func IsFull(err error) bool { return isAny(err, fullErrors...) }

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// pathError names the operation and the path in err, in place of any that it names already.
func pathError(op, path string, err error) error {
	switch e := err.(type) { //nolint:errorlint // only the outermost error is replaced
	case nil:
		return nil
	case *fs.PathError:
		err = e.Err
	case *os.LinkError:
		err = e.Err
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// ReadAll returns a file's bytes. If it has shrunk since it was opened, the error matches [io.EOF].
func ReadAll(r Reader) ([]byte, error) {
	if r.Size() > math.MaxInt {
		return nil, fmt.Errorf("%d bytes are too many for a 32-bit process: %w", r.Size(), syscall.EFBIG)
	}
	data := make([]byte, r.Size())
	if n, err := r.ReadAt(data, 0); n < len(data) {
		return nil, err
	}
	return data, nil
}

// Finish syncs and closes a file. If writing it has failed, it only closes it.
func Finish(f File, failure error) error {
	if failure == nil {
		failure = f.Sync()
	}
	return errors.Join(failure, f.Close())
}

// MakeDir makes a directory with mode, and its parents, if need be, and makes their names durable.
// It syncs every parent, since one that exists may be the work of a call that was cut short.
func MakeDir(fsys FS, path string, mode fs.FileMode) error {
	if err := makeDirs(fsys, path, mode); err != nil {
		return err
	}
	for dir := filepath.Clean(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if err := SyncName(fsys, dir); err != nil {
			return err
		}
	}
	return nil
}

func makeDirs(fsys FS, path string, mode fs.FileMode) error {
	parent := filepath.Dir(filepath.Clean(path))
	err := fsys.Mkdir(path, mode)
	if errors.Is(err, fs.ErrNotExist) && parent != filepath.Clean(path) {
		if err = makeDirs(fsys, parent, fs.ModePerm); err == nil {
			err = fsys.Mkdir(path, mode)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// SyncName makes a directory's own name durable.
func SyncName(fsys FS, path string) error {
	parent, err := fsys.OpenDir(filepath.Dir(filepath.Clean(path)))
	if err == nil {
		defer parent.Close()
		err = parent.Sync()
	}
	// A parent that we may not read, or on a read-only file system, holds no entry of our making.
	if isAny(err, fs.ErrPermission, errors.ErrUnsupported, syscall.EROFS, syscall.EINVAL) {
		return nil
	}
	return err
}
