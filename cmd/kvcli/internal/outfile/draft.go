package outfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"
)

// A draft is a private file that is being filled, in the directory where it will stay.
type draft struct {
	dir     *os.Root
	file    *os.File
	name    string // until it is published
	unnamed bool   // name is not in dir yet, so a kill leaves nothing behind
}

func draftName() string { return ".kvcli-" + rand.Text() + ".tmp" }

func newDraft(dir *os.Root) (*draft, error) {
	d := &draft{dir: dir, name: draftName(), unnamed: true}
	if d.file = createUnnamed(dir); d.file == nil {
		return newNamedDraft(dir)
	}
	return d, nil
}

func newNamedDraft(dir *os.Root) (d *draft, err error) {
	d = &draft{dir: dir, name: draftName()}
	d.file, err = dir.OpenFile(d.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return d, err
}

// discard leaves only what publish has put in place.
func (d *draft) discard() {
	d.file.Close()
	_ = d.dir.Remove(d.name) // it is normally gone
}

func (d *draft) publish(name string, replace bool) error {
	// Sync the modes too, or a power cut could leave the name on a file without them.
	err := d.file.Sync()
	if err == nil && d.unnamed {
		err = linkUnnamed(d.file, d.dir, d.name)
	}
	if err = errors.Join(err, d.file.Close()); err != nil {
		return err
	}
	if replace {
		err = d.dir.Rename(d.name, name)
	} else if err = d.renameIfFree(name); errors.Is(err, fs.ErrExist) {
		err = ErrExists
	}
	if err != nil {
		return err
	}
	if err := syncDir(d.dir); err != nil {
		return fmt.Errorf("it is written, but may not survive a power cut: %w", err)
	}
	return nil
}

// renameIfFree fails on a file that is there, however lately it came.
func (d *draft) renameIfFree(name string) error {
	if err := d.dir.Link(d.name, name); err == nil {
		return d.dir.Remove(d.name)
	}
	// The name is taken, or this file system has no hard links. Claiming it tells which.
	claim, err := d.dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	claim.Close()
	if err := d.dir.Rename(d.name, name); err != nil {
		return errors.Join(err, d.dir.Remove(name))
	}
	return nil
}

func syncDir(dir *os.Root) error {
	if runtime.GOOS == "windows" { // it cannot sync a directory
		return nil
	}
	f, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Sync(); !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}
