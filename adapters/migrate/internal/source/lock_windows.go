package source

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// lockShared has nothing to add: a writer opens its lock file without sharing it.
func lockShared(*os.File) error { return nil }

func isHeld(err error) bool { return errors.Is(err, windows.ERROR_SHARING_VIOLATION) }
