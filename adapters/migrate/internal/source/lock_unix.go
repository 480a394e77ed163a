//go:build unix

package source

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lockShared takes both kinds of lock, which do not see each other on Linux. goleveldb and Badger
// use flock, and Pebble and LevelDB use fcntl.
func lockShared(file *os.File) error {
	for _, err := range []error{
		unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB),
		unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK}),
	} {
		// Any other error says that there is no such lock here, for a writer either.
		if err == unix.EAGAIN || err == unix.EACCES { //nolint:errorlint // They are not wrapped.
			return ErrInUse
		}
	}
	return nil
}

func isHeld(err error) bool { return errors.Is(err, ErrInUse) }
