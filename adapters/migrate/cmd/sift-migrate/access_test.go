//go:build unix

package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestCopyIsAsPrivateAsItsSource(t *testing.T) {
	for _, c := range []struct {
		peer                         string
		existing                     bool // the destination is there, open to all
		dir, file, wantDir, wantFile fs.FileMode
	}{
		{"Pebble", false, 0o700, 0o644, 0o700, 0o644},
		{"Pebble", true, 0o700, 0o644, 0o755, 0o600},
		{"goleveldb", false, 0o770, 0o660, 0o770, 0o660},
		{"Badger", false, 0o550, 0o440, 0o750, 0o640},
		{"bbolt", false, 0o777, 0o600, 0o700, 0o600},
		{"bbolt", false, 0o750, 0o644, 0o750, 0o644},
	} {
		from, _ := smallStore(t, c.peer)
		user, group := os.Geteuid(), os.Getegid()
		if user == 0 {
			user, group = 1234, 5678
		}
		for _, path := range must(filepath.Glob(filepath.Join(from, "*"))) {
			ok(os.Chmod(path, c.file), os.Chown(path, user, group))
		}
		ok(os.Chmod(from, c.dir), os.Chown(from, user, group))
		to := filepath.Join(t.TempDir(), "new")
		if c.existing {
			ok(os.Mkdir(to, 0), os.Chmod(to, 0o755), os.Chown(to, user, group))
		}
		if code, output := command(t.Context(), t, from, to); code != 0 {
			t.Fatal(output)
		}
		ok(filepath.Walk(to, func(path string, info fs.FileInfo, err error) error {
			want, owner := c.wantFile, info.Sys().(*syscall.Stat_t)
			if info.IsDir() {
				want = c.wantDir
			}
			if info.Mode().Perm() != want || int(owner.Uid) != user || int(owner.Gid) != group {
				t.Errorf("%+v: %s is %v, of %d:%d", c, path, info.Mode(), owner.Uid, owner.Gid)
			}
			return err
		}), os.Chmod(from, 0o700))
	}
}
