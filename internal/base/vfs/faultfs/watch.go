package faultfs

import (
	"path/filepath"

	"github.com/siftkv/sift/internal/base/vfs"
)

// Watch wraps any file system, such as the real one, and calls before ahead of each Create, and
// of each Write and Sync of a file. It may block, and an error that it returns is the operation's.
func Watch(files vfs.FS, before func(Op) error) vfs.FS { return &watchedFS{files, before} }

type watchedFS struct {
	vfs.FS
	before func(Op) error
}

func (w *watchedFS) OpenDir(path string) (vfs.Dir, error) {
	dir, err := w.FS.OpenDir(path)
	if err != nil {
		return nil, err
	}
	return watchedDir{dir, w}, nil
}

type watchedDir struct {
	vfs.Dir
	fs *watchedFS
}

func (d watchedDir) Create(name string, a vfs.Access) (vfs.File, error) {
	return d.create(name, a, d.Dir.Create)
}

func (d watchedDir) CreateLog(name string, a vfs.Access) (vfs.File, error) {
	return d.create(name, a, d.Dir.CreateLog)
}

func (d watchedDir) create(name string, a vfs.Access, create func(string, vfs.Access) (vfs.File, error)) (vfs.File, error) {
	path := filepath.Join(d.Path(), name)
	if err := d.fs.before(Op{Create, path}); err != nil {
		return nil, err
	}
	file, err := create(name, a)
	if err != nil {
		return nil, err
	}
	return watchedFile{file, d.fs, path}, nil
}

type watchedFile struct {
	vfs.File
	fs   *watchedFS
	path string
}

func (f watchedFile) Write(p []byte) (int, error) {
	if err := f.fs.before(Op{Write, f.path}); err != nil {
		return 0, err
	}
	return f.File.Write(p)
}

func (f watchedFile) Sync() error {
	if err := f.fs.before(Op{Sync, f.path}); err != nil {
		return err
	}
	return f.File.Sync()
}
