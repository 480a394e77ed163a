//go:build !unix

package vfs

import (
	"errors"
	"io/fs"
	"math"
	"os"
)

const nonblocking = 0

// openFile lets other processes remove and rename the file, which os.OpenFile on Windows would not.
func (d *osDir) openFile(name string, flag int, _ fs.FileMode) (*os.File, error) {
	return d.root.OpenFile(name, flag, defaultMode)
}

// Sync does nothing, since Windows cannot sync a directory.
func (d *osDir) Sync() error { return nil }

// Link is refused. Windows may not remove a mapped file by any of its names, so two
// stores that shared one would be in each other's way.
func (d *osDir) Link(_ Dir, name string) error { return d.fail("link", name, errors.ErrUnsupported) }

// The directory needs no lock of its own, since Windows does not remove a lock file that is held.
func (d *osDir) tryLockSelf(bool) bool { return true }
func (d *osDir) unlockSelf()           {}

func (d *osDir) leadsTo(name string, file fs.FileInfo) (bool, error) {
	info, err := d.root.Stat(name)
	return err == nil && os.SameFile(info, file), err
}

func (d *osDir) Access(name string) (Access, error) {
	_, err := d.root.Stat(name)
	return Access{}, d.fail("stat", name, err)
}

func setAccess(*os.File, Access) error { return nil }
func isSparse(fs.FileInfo) bool        { return false }
func descriptorLimit() int64           { return math.MaxInt64 }
