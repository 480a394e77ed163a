package main

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/siftkv/sift/adapters/migrate/internal/source"
	"github.com/siftkv/sift/internal/base/vfs"
)

const ownerBits, groupBits, otherBits fs.FileMode = 0o700, 0o070, 0o007

// access says who may use a store.
type access struct{ dir, file vfs.Access }

// accessOf returns an access that lets in nobody whom the old store keeps out.
func accessOf(old *source.Store) (a access, _ error) {
	dir, err := vfs.OS.OpenDir(old.Dir)
	if err != nil {
		return a, err
	}
	defer dir.Close()
	if a.dir, err = dir.Access("."); err != nil {
		return a, err
	}
	if a.file, err = dir.Access(old.Main); err != nil || !a.file.Owned {
		return access{}, err // The system has no modes.
	}
	if old.OwnsDir() {
		for _, info := range old.Files {
			a.file.Mode &= info.Mode()
		}
	} else {
		// The directory is not the store's, but may be what keeps the file private.
		open := a.dir.Mode | ownerBits
		if a.dir.Group != a.file.Group {
			open = open&^groupBits | open&(open&otherBits<<3)
		}
		a.dir = a.file
		a.dir.Mode = (a.file.Mode | a.file.Mode&0o444>>2) & open
	}
	// The copy's owner must be able to write it, and only root can give it away.
	a.dir.Mode, a.file.Mode = a.dir.Mode|ownerBits, a.file.Mode&0o666|0o600
	if user := os.Geteuid(); user != 0 {
		a.dir.User, a.file.User = user, user
	}
	return a, nil
}

// applyTo gives a directory and its files the access.
func (a access) applyTo(path string) error {
	dir, err := vfs.OS.OpenDir(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.List()
	if err != nil {
		return err
	}
	for _, name := range names {
		file := filepath.Join(path, name)
		have, err := dir.Access(name)
		if err == nil {
			err = a.file.Apply(have,
				func(user, group int) error { return os.Chown(file, user, group) },
				func(mode fs.FileMode) error { return os.Chmod(file, mode) })
		}
		if err != nil {
			return err
		}
	}
	return dir.SetAccess(a.dir)
}

func setDirAccess(path string, a vfs.Access) error {
	dir, err := vfs.OS.OpenDir(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.SetAccess(a)
}
