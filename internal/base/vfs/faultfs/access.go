package faultfs

import (
	"io/fs"
	"slices"
	"syscall"

	"github.com/siftkv/sift/internal/base/vfs"
)

// DefaultUser is the user and the group of a new file system's process, and of its root directory.
const DefaultUser = 1000

// process is who uses the file system.
type process struct {
	user   int
	groups []int // new files get the first
	umask  fs.FileMode
}

// SetUser says who runs later operations. New files get the first group. User 0 may do anything.
func (f *FS) SetUser(user, group int, moreGroups ...int) {
	f.set(func() { f.user, f.groups = user, append([]int{group}, moreGroups...) })
}

// SetUmask changes the umask, which starts as 022.
func (f *FS) SetUmask(umask fs.FileMode) { f.set(func() { f.umask = umask }) }

const (
	mayRead   fs.FileMode = 4
	mayWrite  fs.FileMode = 2
	maySearch fs.FileMode = 1
)

func (p *process) check(n *node, want fs.FileMode) error {
	mode := n.access.Mode
	if p.user == n.access.User {
		mode >>= 6
	} else if slices.Contains(p.groups, n.access.Group) {
		mode >>= 3
	}
	if p.user != 0 && mode&want != want {
		return syscall.EACCES
	}
	return nil
}

// search finds a name in a directory.
func (p *process) search(dir *node, name string) (*node, error) {
	switch err := p.check(dir, maySearch); {
	case err != nil:
		return nil, err
	case name == ".":
		return dir, nil
	case dir.entries[name] == nil:
		return nil, fs.ErrNotExist
	}
	return dir.entries[name], nil
}

// searchFile is search for a name that must not be a directory's.
func (p *process) searchFile(dir *node, name string) (*node, error) {
	n, err := p.search(dir, name)
	if err == nil && n.isDir() {
		return nil, syscall.EISDIR
	}
	return n, err
}

func (p *process) newAccess(mode fs.FileMode) vfs.Access {
	return vfs.Access{Mode: mode.Perm() &^ p.umask, Owned: true, User: p.user, Group: p.groups[0]}
}

func (p *process) setAccess(n *node, a vfs.Access) error {
	owns := p.user == 0 || p.user == n.access.User
	chown := func(user, group int) error {
		switch {
		case !owns || p.user != 0 && !slices.Contains(p.groups, group):
			return syscall.EPERM
		case user >= 0:
			n.access.User = user
		default:
			n.access.Group = group
		}
		return nil
	}
	return a.Apply(n.access, chown, func(mode fs.FileMode) error {
		if !owns {
			return syscall.EPERM
		}
		n.access.Mode = mode
		return nil
	})
}
