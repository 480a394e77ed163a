package source

import (
	"errors"
	"io/fs"
	"os"
)

const lockName = "LOCK"

// lock takes the shared side of each lock that a writer may hold: Badger's on the directory, and
// the others' on the lock file. bbolt takes its own.
func (s *Store) lock() error {
	for _, path := range []string{s.Dir, s.path(lockName)} {
		file, err := os.Open(path)
		if err == nil {
			s.locks = append(s.locks, file)
			err = lockShared(file)
		}
		if isHeld(err) {
			return ErrInUse
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
