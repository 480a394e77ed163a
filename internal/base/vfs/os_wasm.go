package vfs

import (
	"errors"
	"os"
	"syscall"
)

var fullErrors = []error{syscall.ENOSPC, syscall.EDQUOT}

func mapForReading(*os.File, int) ([]byte, error) { return nil, errors.ErrUnsupported }
func munmap([]byte) error                         { return errors.ErrUnsupported }
func startReading([]byte)                         {}
