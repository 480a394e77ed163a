package files

import (
	"io/fs"
	"os"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// Access says who may use a store. Its zero value leaves that to the system.
type Access struct{ Dir, File vfs.Access }

// Access returns who may use the listed store. Its files count as its manifest does.
func (l *Listing) Access() (a Access) {
	a.Dir, _ = l.Dir.Access(".") // Failing that, it is the system's choice.
	if l.NoStore() {
		// A store that root makes in a service's directory must open for the service.
		if a.Dir.User != 0 && os.Geteuid() == 0 {
			a.File, a.File.Mode = a.Dir, a.Dir.Mode&0o644
		}
		return a
	}
	for _, kind := range [...]base.FileKind{base.ManifestFile, base.TableFile, base.LogFile} {
		for _, num := range slices.Backward(l.Files[kind]) {
			if file, err := l.Dir.Access(kind.Name(num)); err == nil {
				return Access{a.Dir, file}
			}
		}
	}
	return a
}

// AccessOf returns who may use the store in dir. What cannot be learned is taken to be private.
func AccessOf(dir vfs.Dir) Access {
	var a Access
	err := UntilStable(dir, func(l *Listing) error {
		if a = l.Access(); a.Dir.Owned && (l.NoStore() || !a.File.Owned) {
			return fs.ErrNotExist
		}
		return nil
	})
	if err != nil {
		return Access{vfs.Access{Mode: 0o700}, vfs.Access{Mode: 0o600}}
	}
	return a
}

// Exposed returns the access of a file that is as private outside the store's directory as the
// store's files are inside it.
func (a Access) Exposed() vfs.Access {
	file := a.File
	for _, class := range [...]fs.FileMode{0o070, 0o007} {
		if a.Dir.Mode != 0 && a.Dir.Mode&class&0o111 == 0 {
			file.Mode &^= class
		}
	}
	return file
}
