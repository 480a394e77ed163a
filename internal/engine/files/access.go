package files

import (
	"cmp"
	"io/fs"
	"os"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

const groupSearch, otherSearch = 0o010, 0o001

// Access says who may use a store. Its zero value leaves that to the system.
type Access struct{ Dir, File vfs.Access }

// Fields lists what a stream or a backup keeps of it: the permission bits, or 0 if they are not known.
func (a *Access) Fields(f *base.Fields) {
	base.IntField(f, base.Ignorable, &a.Dir.Mode)
	base.IntField(f, base.Ignorable+1, &a.File.Mode)
	a.Dir.Mode, a.File.Mode = a.Dir.Mode.Perm(), a.File.Mode.Perm() // Nobody may ask for setuid files.
}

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

// AccessOf returns who may use a copy of the store in dir. What cannot be learned is taken to be private.
func AccessOf(dir vfs.Dir) (a Access) {
	self, err := dir.Access(".")
	if err == nil && !self.Owned {
		return a // The file system has no modes.
	}
	if err == nil {
		err = UntilStable(dir, func(l *Listing) error {
			if a = (Access{self, l.Access().File}); l.NoStore() || !a.File.Owned {
				return fs.ErrNotExist
			}
			return nil
		})
	}
	if err != nil {
		return Access{vfs.Access{Mode: 0o700}, vfs.Access{Mode: 0o600}}
	}
	// A copy's owner must be able to write it, and only root can give it away.
	a.Dir.Mode, a.File.Mode = a.Dir.Mode|0o700, a.File.Mode|0o600
	if user := os.Geteuid(); user != 0 {
		a.Dir.User, a.File.User = user, user
	}
	return a
}

// DirCreationMode returns the mode with which to make a directory for a copy.
func (a Access) DirCreationMode() fs.FileMode {
	if a.Dir.Mode == 0 {
		return fs.ModePerm
	}
	return a.Dir.CreationMode()
}

// FileIn returns the access of a copy's files in a vacant directory. If that lets in anybody
// whom the store's own directory keeps out, the files must keep them out instead.
func (a Access) FileIn(vacant *Listing) vfs.Access {
	there, file := vacant.Access(), a.File
	if !file.Owned && there.File.Owned {
		file, file.Mode = there.File, cmp.Or(a.File.Mode, there.File.Mode)
	}
	opened := there.Dir.Mode &^ a.Dir.Mode
	if a.Dir.Owned && there.Dir.Group != a.Dir.Group {
		opened |= there.Dir.Mode & groupSearch
	}
	if a.Dir.Mode == 0 || there.Dir.Owned && opened&(groupSearch|otherSearch) == 0 {
		return file
	}
	if a.Dir.Mode&otherSearch == 0 {
		file.Mode &^= 0o007
	}
	if a.Dir.Mode&groupSearch == 0 || a.Dir.Mode&otherSearch == 0 && a.File.Group != a.Dir.Group {
		file.Mode &^= 0o070
	}
	return file
}

// Usable returns a file's access with the rights that its owner needs. A mode that was
// narrowed for a while would otherwise pass to new files, and stay when the old are put right.
func Usable(a vfs.Access) vfs.Access {
	if a.Owned || a.Mode != 0 {
		a.Mode |= 0o600
	}
	return a
}
