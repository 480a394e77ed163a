//go:build !unix

package vfs

import (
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
