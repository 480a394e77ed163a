package newstore

import (
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
)

// ownFiles is a directory that lists only the files made through it, so that clearing it spares
// whatever somebody else has put there meanwhile.
type ownFiles struct {
	vfs.Dir
	names sync.Map
}

// newOwnFiles takes over what an unfinished attempt left in a vacant directory.
func newOwnFiles(vacant *files.Listing) *ownFiles {
	d := &ownFiles{Dir: vacant.Dir}
	for kind, nums := range vacant.Files {
		for _, num := range nums {
			d.names.Store(kind.Name(num), true)
		}
	}
	return d
}

// claim takes the outcome of making a name. Even a failure may have left a file.
func (d *ownFiles) claim(name string, err error) error {
	if !errors.Is(err, fs.ErrExist) {
		d.names.Store(name, true)
	}
	return err
}

func (d *ownFiles) Create(name string, a vfs.Access) (vfs.File, error) {
	file, err := d.Dir.Create(name, a)
	return file, d.claim(name, err)
}

func (d *ownFiles) Link(from vfs.Dir, name string) error {
	return d.claim(name, d.Dir.Link(from, name))
}
func (d *ownFiles) Rename(from, to string) error { return d.claim(to, d.Dir.Rename(from, to)) }

func (d *ownFiles) List() ([]string, error) {
	names, err := d.Dir.List()
	return slices.DeleteFunc(names, func(name string) bool {
		_, own := d.names.Load(name)
		return !own
	}), err
}
