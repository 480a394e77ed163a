package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/adapters/migrate/internal/source"
	"github.com/siftkv/sift/internal/base/vfs"
)

// workName is a directory within the destination, and so on its file system. sift ignores names with a dot.
const workName = ".sift-migrate"

// draft is where the new store is built and compared. The destination holds no store until then,
// even if the process is killed, and the next attempt clears what such a one left.
type draft struct {
	store, scratch string // in work

	dir, work string
	madeDir   bool
	lock      vfs.Dir
	access    access
}

func newDraft(dir string, old *source.Store) (_ *draft, err error) {
	d := &draft{}
	if d.dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	d.work = filepath.Join(d.dir, workName)
	d.store, d.scratch = filepath.Join(d.work, "store"), filepath.Join(d.work, "source")
	if d.access, err = accessOf(old); err != nil {
		return nil, err
	}
	if err := d.checkPlace(old); err != nil {
		return nil, err
	}
	if err = vfs.MakeDir(vfs.OS, d.dir, 0o700); err == nil {
		err = os.MkdirAll(d.work, 0o700)
	}
	if err == nil {
		d.lock, err = vfs.OS.OpenDir(d.work)
	}
	if err == nil {
		if err = d.lock.Lock(vfs.Access{}); errors.Is(err, sift.ErrLocked) {
			_ = d.lock.Close() // The files are the other's to remove.
			return nil, fmt.Errorf("another sift-migrate is writing %s: %w", dir, sift.ErrLocked)
		}
	}
	if err == nil {
		err = cmp.Or(os.RemoveAll(d.store), os.RemoveAll(d.scratch), os.Mkdir(d.scratch, 0o700))
	}
	if err != nil {
		_ = d.close() // err says more.
		return nil, err
	}
	return d, nil
}

// checkPlace refuses a destination that is taken, or whose making would change the source.
func (d *draft) checkPlace(old *source.Store) error {
	for _, dir := range append([]string{old.Path}, old.LogDirs...) {
		if within(d.dir, dir) {
			return fmt.Errorf("%s is within it; choose a directory elsewhere", d.dir)
		}
	}
	entries, err := os.ReadDir(d.dir)
	if d.madeDir = errors.Is(err, fs.ErrNotExist); d.madeDir {
		return nil
	}
	for _, entry := range entries {
		if name := entry.Name(); name != "lost+found" && !strings.HasPrefix(name, ".") {
			return fmt.Errorf("%s is not empty: it holds %q", d.dir, name)
		}
	}
	return err
}

// within reports whether path, which need not exist, is dir or below it.
func within(path, dir string) bool {
	outer, _ := os.Stat(dir) // Reading it will tell of an error.
	for {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		if info, err := os.Stat(path); err == nil && os.SameFile(info, outer) {
			return true
		} else if path == filepath.Dir(path) {
			return false
		}
		path = filepath.Dir(path)
	}
}

// setAccess gives the closed store its source's access, which publish passes on.
func (d *draft) setAccess() error { return d.access.applyTo(d.store) }

// publish makes the store appear in the destination, whole or not at all. Its files are linked, not copied.
func (d *draft) publish(ctx context.Context, db *sift.DB) error {
	if d.madeDir {
		if err := setDirAccess(d.dir, d.access.dir); err != nil {
			return err
		}
	}
	return db.Checkpoint(ctx, d.dir)
}

// close removes all but a published store.
func (d *draft) close() error {
	err := cmp.Or(os.RemoveAll(d.store), os.RemoveAll(d.scratch))
	if d.lock != nil {
		err = cmp.Or(err, d.lock.Close())
	}
	err = cmp.Or(err, os.RemoveAll(d.work))
	if d.madeDir {
		_ = os.Remove(d.dir) // This fails if it holds the store.
	}
	return err
}
