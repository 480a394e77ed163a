//go:build unix && !solaris

package vfs

import (
	"errors"

	"golang.org/x/sys/unix"
)

func (d *osDir) Link(from Dir, name string) error {
	source, ok := from.(*osDir)
	if !ok {
		return d.fail("link", name, errors.ErrUnsupported)
	}
	return d.fail("link", name, control(source.self, func(src int) error {
		return control(d.self, func(dst int) error { return unix.Linkat(src, name, dst, name, unix.AT_SYMLINK_FOLLOW) })
	}))
}
