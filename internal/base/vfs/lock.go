package vfs

import (
	"errors"
	"io/fs"
	"os"

	"github.com/gofrs/flock"
)

// There are two locks. The directory's own holds when the lock file is removed. The lock
// file's works on Windows and between NFS clients, and is the only one that format 1 builds take.

func (d *osDir) Lock(a Access) error {
	return d.lock(true, func() error {
		// NFS grants an exclusive lock only on a file that is open for writing.
		err := d.tryLockFile(os.O_RDWR, (*flock.Flock).TryLock)
		if errors.Is(err, fs.ErrNotExist) {
			f, createErr := d.create(LockName, a)
			if createErr == nil {
				createErr = f.Close()
			}
			if createErr != nil && !errors.Is(createErr, fs.ErrExist) {
				return createErr
			}
			err = d.tryLockFile(os.O_RDWR, (*flock.Flock).TryLock)
		}
		if errors.Is(err, fs.ErrPermission) {
			err = d.tryLockFile(os.O_RDONLY, (*flock.Flock).TryLock)
		}
		return err
	})
}

func (d *osDir) LockShared() error {
	return d.lock(false, func() error {
		err := d.tryLockFile(os.O_RDONLY, (*flock.Flock).TryRLock)
		if isAny(err, fs.ErrNotExist, fs.ErrPermission, errors.ErrUnsupported) {
			return nil // the directory's lock has to do
		}
		return err
	})
}

// lock takes the directory's lock first, so that a loser makes no lock file.
func (d *osDir) lock(exclusive bool, lockFile func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.closed:
		return d.fail("lock", LockName, fs.ErrClosed)
	case d.locked || !d.tryLockSelf(exclusive):
		return d.fail("lock", LockName, ErrLocked)
	}
	d.locked = true
	if err := lockFile(); err != nil {
		_ = d.unlock() // err says more
		return d.fail("lock", LockName, err)
	}
	return nil
}

// tryLockFile has to go by path. So it checks before that the path still leads to this
// directory, and after that the file it locked is the one in here.
func (d *osDir) tryLockFile(flag int, try func(*flock.Flock) (bool, error)) error {
	info, err := os.Stat(d.Path())
	if err == nil {
		err = d.named(".", info)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = ErrGone
	}
	if err != nil {
		return err
	}
	file := flock.New(d.pathOf(LockName), flock.SetFlag(flag|nonblocking))
	if held, err := try(file); err != nil {
		return err
	} else if !held {
		return ErrLocked
	}
	d.lockFile = file
	if info, err = file.Stat(); err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errNotRegular
	}
	return d.named(LockName, info)
}

func (d *osDir) unlock() (err error) {
	if d.lockFile != nil {
		err = d.fail("unlock", LockName, d.lockFile.Close())
	}
	if d.locked {
		d.unlockSelf()
	}
	d.locked, d.lockFile = false, nil
	return err
}
