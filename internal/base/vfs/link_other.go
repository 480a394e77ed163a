//go:build !unix || solaris

package vfs

import "errors"

// Link is refused. Windows may not remove a mapped file by any of its names, so two
// stores that shared one would be in each other's way. On Solaris, x/sys has no linkat.
func (d *osDir) Link(_ Dir, name string) error { return d.fail("link", name, errors.ErrUnsupported) }
