package vfs_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

func owned(mode fs.FileMode, user, group int) vfs.Access {
	return vfs.Access{Mode: mode, Owned: true, User: user, Group: group}
}

// checkAccessRules needs a directory that all may write, and a umask of 077.
// become takes a user, whose first group has the same number, and that user's other groups.
func checkAccessRules(t *testing.T, dir vfs.Dir, become func(user int, groups ...int)) {
	const root, service, admin, staff = 0, 1001, 1002, 2000
	var refused vfs.Access
	for i, c := range []struct {
		user        int
		groups      []int
		asked, want vfs.Access
	}{
		{root, nil, owned(0o640, service, staff), owned(0o640, service, staff)},
		{service, nil, vfs.Access{}, owned(0o600, service, service)},
		{service, nil, vfs.Access{Mode: 0o444}, owned(0o400, service, service)},
		{service, nil, owned(0o664, service, service), owned(0o664, service, service)},
		{service, []int{staff}, owned(0o660, service, staff), owned(0o660, service, staff)},
		{service, nil, owned(0o660, service, staff), owned(0o600, service, service)},
		{service, nil, owned(0o664, service, staff), owned(0o644, service, service)},
		{service, nil, owned(0o600, root, root), owned(0o600, service, service)},
		{admin, []int{staff}, owned(0o660, service, staff), owned(0o660, admin, staff)},
		{admin, nil, owned(0o666, service, staff), owned(0o666, admin, admin)},
		{admin, []int{staff}, owned(0o600, service, staff), refused},
		{admin, nil, owned(0o660, service, staff), refused},
	} {
		become(c.user, c.groups...)
		for kind, create := range map[string]func(name string) error{
			"file":  func(name string) error { return closeCreated(dir.Create(name, c.asked)) },
			"log":   func(name string) error { return closeCreated(dir.CreateLog(name, c.asked)) },
			"spare": func(name string) error { return dir.Allocate(name, 1, c.asked) },
		} {
			name := fmt.Sprint(kind, i)
			err := create(name)
			got, statErr := dir.Access(name)
			if c.want == refused {
				wantError(t, fs.ErrPermission, err)
				wantError(t, fs.ErrNotExist, statErr)
				if !strings.Contains(fmt.Sprint(err), "belongs to user 1001") {
					t.Errorf("%s: %v does not say why", name, err)
				}
			} else if err != nil || got != c.want {
				t.Errorf("%s has %+v (%v), want %+v", name, got, err, c.want)
			}
		}
	}
	become(root)
	must(t, dir.Lock(owned(0o640, service, staff)), dir.SetAccess(owned(0o750, service, staff)))
	for name, want := range map[string]vfs.Access{vfs.LockName: owned(0o640, service, staff), ".": owned(0o750, service, staff)} {
		if got, err := dir.Access(name); got != want {
			t.Errorf("%s has %+v (%v), want %+v", name, got, err, want)
		}
	}
}

func closeCreated(f vfs.File, err error) error {
	if err != nil {
		return err
	}
	return f.Close()
}

func TestSimulatedFilesTakeTheStoresOwnerAndMode(t *testing.T) {
	disk := faultfs.New()
	disk.SetUmask(0o077)
	checkAccessRules(t, openDir(t, disk, "/"), func(user int, groups ...int) { disk.SetUser(user, user, groups...) })
}

func TestNewFileIsNeverMoreOpenThanAsked(t *testing.T) {
	for mode := range fs.ModePerm + 1 {
		for _, chownErr := range []error{nil, fs.ErrPermission} {
			asked := owned(mode, 1, 1)
			have := owned(asked.CreationMode(), 1, 2)
			check := func() {
				if have.Mode&^mode != 0 || have.Group != asked.Group && have.Mode>>3&^mode&0o7 != 0 {
					t.Fatalf("on the way to %+v, the file had %+v", asked, have)
				}
			}
			check()
			must(t, asked.Apply(have, func(_, group int) error {
				if chownErr == nil {
					have.Group = group
				}
				check()
				return chownErr
			}, func(mode fs.FileMode) error {
				have.Mode = mode
				check()
				return nil
			}))
		}
	}
}
