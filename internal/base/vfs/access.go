package vfs

import (
	"errors"
	"fmt"
	"io/fs"
)

const (
	defaultMode = 0o666
	groupBits   = 0o070
	otherBits   = 0o007
	groupRead   = 0o040
	otherRead   = 0o004
)

// CreationMode returns the mode with which a file system makes a file, before [Access.Apply].
func (a Access) CreationMode() fs.FileMode {
	switch {
	case a.Owned:
		return a.modeForAnotherGroup()
	case a.Mode == 0:
		return defaultMode
	}
	return a.Mode
}

// modeForAnotherGroup gives a file's group only the rights that everybody has.
func (a Access) modeForAnotherGroup() fs.FileMode {
	return a.Mode &^ (groupBits &^ (a.Mode & otherBits << 3))
}

// Apply brings a file from the access that it has to a, as far as the process may. It is
// the rule that every file system follows. chown takes -1 for an ID that stays. Neither it
// nor chmod is called without need, since a sandbox may end a process that calls them.
func (a Access) Apply(have Access, chown func(user, group int) error, chmod func(fs.FileMode) error) error {
	if !a.Owned {
		return nil
	}
	mode, readBit := a.Mode, fs.FileMode(groupRead|otherRead)
	if have.Group != a.Group && chown(-1, a.Group) != nil {
		mode, readBit = a.modeForAnotherGroup(), otherRead
	}
	if have.Mode != mode {
		// A file system that has no modes, such as FAT, refuses.
		if err := chmod(mode); isAny(err, fs.ErrPermission, errors.ErrUnsupported) {
			mode = have.Mode
		} else if err != nil {
			return err
		}
	}
	// The user comes last, since only a file's owner may make the other changes.
	// Root reads every file, and any other owner is taken to be in its files' group.
	if have.User != a.User && chown(a.User, -1) != nil && a.User != 0 && mode&readBit == 0 {
		return fmt.Errorf("%w: the store belongs to user %d, who could not read what user %d writes with mode %04o",
			fs.ErrPermission, a.User, have.User, mode)
	}
	return nil
}
