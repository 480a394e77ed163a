//go:build !linux

package vfs

import (
	"errors"
	"os"
)

// Only Linux has quicker ways to do these.

func newLog(f *osFile) File                                { return f }
func syncData(f *os.File) error                            { return f.Sync() }
func reserve(*os.File, int64, int64) error                 { return errors.ErrUnsupported }
func awaitPages([]byte)                                    {}
func (d *osDir) surelyLeadsTo(string, uint64, uint64) bool { return false }
