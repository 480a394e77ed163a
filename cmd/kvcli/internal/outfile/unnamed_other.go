//go:build !linux

package outfile

import (
	"errors"
	"os"
)

// Only Linux has files without a name.
func createUnnamed(*os.Root) *os.File { return nil }

func linkUnnamed(*os.File, *os.Root, string) error { return errors.ErrUnsupported }
