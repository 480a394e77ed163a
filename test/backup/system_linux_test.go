package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/siftkv/sift"
)

// The IDs of two users who are not root. Each has a group with the same number.
const service, stranger = 61001, 61002

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act for another user")
	}
}

// become makes the whole process act as a user until the test ends.
func become(t *testing.T, user int) {
	needRoot(t)
	group := os.Getegid()
	t.Cleanup(func() {
		ok(t, syscall.Seteuid(0))
		ok(t, syscall.Setegid(group))
	})
	if err := errors.Join(syscall.Setegid(user), syscall.Seteuid(user)); err != nil {
		t.Skip(err)
	}
}

// asEachUser runs a test as the process's user and, if that is root, as one who is not.
func asEachUser(t *testing.T, test func(*testing.T)) {
	t.Run("self", test)
	t.Run("service", func(t *testing.T) {
		become(t, service)
		test(t)
	})
}

// sharedDir returns a directory that every user can reach and write.
func sharedDir(t *testing.T) string {
	dir := t.TempDir()
	ok(t, os.Chmod(filepath.Dir(dir), 0o755))
	ok(t, os.Chmod(dir, 0o777))
	return dir
}

func mkdirWithMode(t *testing.T, dir string, mode fs.FileMode) {
	ok(t, os.Mkdir(dir, mode))
	ok(t, os.Chmod(dir, mode))
}

func glob(t *testing.T, dir, pattern string) []string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dir, pattern))
	if len(files) == 0 {
		t.Fatalf("%s holds no %s", dir, pattern)
	}
	return files
}

func stat(t *testing.T, path string) (st syscall.Stat_t) {
	t.Helper()
	ok(t, syscall.Stat(path, &st))
	return st
}

// modes is those of a store's directory and of its files.
type modes struct{ dir, file fs.FileMode }

func (m modes) String() string { return fmt.Sprintf("%04o,%04o", m.dir, m.file) }

func (m modes) set(t *testing.T, dir string) {
	ok(t, os.Chmod(dir, m.dir))
	for _, file := range glob(t, dir, "*") {
		ok(t, os.Chmod(file, m.file))
	}
}

func (m modes) check(t *testing.T, dir string, user int) {
	t.Helper()
	want := m.dir
	for _, path := range append([]string{dir}, glob(t, dir, "sift-*")...) {
		st := stat(t, path)
		mode := fs.FileMode(st.Mode).Perm()
		if filepath.Ext(path) == ".sst" {
			mode |= want & 0o200 // Nothing writes to a table, so a link to a read-only one will do.
		}
		if mode != want || int(st.Uid) != user {
			t.Fatalf("%s has mode %04o and user %d, want %04o and %d", path, st.Mode&0o777, st.Uid, want, user)
		}
		want = m.file
	}
}

func giveAway(t *testing.T, dir string, user int) {
	for _, path := range append(glob(t, dir, "*"), dir) {
		ok(t, os.Chown(path, user, user))
	}
}

// closedStore makes a store that has tables, and returns its directory.
func closedStore(t *testing.T, m modes) (string, model) {
	src := filepath.Join(sharedDir(t), "src")
	db, want := open(t, src, sift.Options{NoSync: true}), model{}
	want.write(t, db, seeded(1), 50)
	ok(t, db.Close())
	m.set(t, src)
	return src, want
}

func copyWith(t *testing.T, tool, src, dst string) {
	t.Helper()
	db := open(t, src, sift.Options{ReadOnly: true})
	ok(t, makerOf(t, tool, db, src, sift.Options{})(t.Context(), dst))
}

func TestACopyIsAsPrivateAsItsSource(t *testing.T) {
	cases := []struct {
		source   modes
		existing fs.FileMode // the destination's mode, or 0 if it is missing
		want     modes
	}{
		{modes{0o700, 0o600}, 0, modes{0o700, 0o600}},
		{modes{0o700, 0o644}, 0, modes{0o700, 0o644}},
		{modes{0o770, 0o660}, 0, modes{0o770, 0o660}},
		{modes{0o755, 0o644}, 0, modes{0o755, 0o644}},
		{modes{0o500, 0o400}, 0, modes{0o700, 0o600}},
		{modes{0o700, 0o644}, 0o700, modes{0o700, 0o644}},
		{modes{0o700, 0o644}, 0o755, modes{0o755, 0o600}},
		{modes{0o700, 0o644}, 0o710, modes{0o710, 0o600}},
		{modes{0o750, 0o644}, 0o755, modes{0o755, 0o640}},
		{modes{0o755, 0o600}, 0o777, modes{0o777, 0o600}},
	}
	asEachUser(t, func(t *testing.T) {
		for _, c := range cases {
			src, want := closedStore(t, c.source)
			for _, tool := range tools {
				for _, umask := range []fs.FileMode{0, 0o022, 0o077} {
					t.Run(fmt.Sprintf("%v/into %04o/%s/umask %04o", c.source, c.existing, tool, umask), func(t *testing.T) {
						defer syscall.Umask(syscall.Umask(int(umask)))
						dst, wantModes := filepath.Join(t.TempDir(), "dst"), c.want
						if c.existing != 0 {
							mkdirWithMode(t, dst, c.existing)
						}
						if tool == "Restore" { // A stream may come from anybody, so it cannot overrule the umask.
							wantModes = modes{cmp.Or(c.existing, c.want.dir&^umask), c.want.file &^ umask}
						}
						copyWith(t, tool, src, dst)
						wantModes.check(t, dst, os.Geteuid())
						c.source.check(t, src, os.Geteuid())
						want.check(t, verifiedContents(t, dst, sift.Options{}))
						linked := stat(t, glob(t, dst, "*.sst")[0]).Nlink > 1
						if wantLink := tool == "Checkpoint" && c.source.file|0o200 == c.want.file; linked != wantLink {
							t.Errorf("linked is %v", linked)
						}
					})
				}
			}
			ok(t, os.Chmod(src, 0o700)) // So that it can be removed.
		}
	})
}

func TestACheckpointLinksNoTableThatOnlyItsDirectoryHid(t *testing.T) {
	src, _ := closedStore(t, modes{0o700, 0o644})
	ok(t, os.Chmod(glob(t, src, "*.manifest")[0], 0o600))
	dst := sharedDir(t)
	copyWith(t, "Checkpoint", src, dst)
	modes{0o777, 0o600}.check(t, dst, os.Geteuid())
}

func TestACopyAdmitsNoGroupThatItsSourceKeptOut(t *testing.T) {
	needRoot(t)
	for _, tool := range []string{"Checkpoint", "Repair"} {
		src, _ := closedStore(t, modes{0o750, 0o644})
		dst := filepath.Join(t.TempDir(), "dst")
		mkdirWithMode(t, dst, 0o750)
		ok(t, os.Chown(dst, 0, stranger))
		copyWith(t, tool, src, dst)
		modes{0o750, 0o640}.check(t, dst, 0)

		ok(t, os.Chown(src, 0, service)) // Now the files' own group cannot reach them.
		dst = sharedDir(t)
		copyWith(t, tool, src, dst)
		modes{0o777, 0o600}.check(t, dst, 0)
	}
}

func TestRootMakesACopyThatTheServiceCanOpen(t *testing.T) {
	needRoot(t)
	defer syscall.Umask(syscall.Umask(0o077))
	for _, tool := range tools {
		t.Run(tool, func(t *testing.T) {
			private := modes{0o700, 0o600}
			src, want := closedStore(t, private)
			giveAway(t, src, service)
			dst := filepath.Join(sharedDir(t), "dst")
			if tool == "Restore" { // A stream names no owner, so the directory has to.
				mkdirWithMode(t, dst, 0o700)
				ok(t, os.Chown(dst, service, service))
			}
			copyWith(t, tool, src, dst)
			private.check(t, dst, service)
			become(t, service)
			checkWritable(t, dst, want)
		})
	}
}

func TestAReaderOfAnothersStoreOwnsItsCopy(t *testing.T) {
	needRoot(t)
	for _, tool := range tools {
		t.Run(tool, func(t *testing.T) {
			src, want := closedStore(t, modes{0o755, 0o644})
			giveAway(t, src, service)
			dst := filepath.Join(sharedDir(t), "dst")
			become(t, stranger)
			copyWith(t, tool, src, dst)
			checkWritable(t, dst, want)
			if user := stat(t, glob(t, dst, "*.manifest")[0]).Uid; user != stranger {
				t.Errorf("the copy belongs to user %d", user)
			}
		})
	}
}

func TestAStoreIsMadeBelowAParentThatIsClosed(t *testing.T) {
	asEachUser(t, func(t *testing.T) {
		onRealDisk(t, func(t *testing.T, run maker, want model) {
			for _, mode := range []fs.FileMode{0o500, 0o100} {
				parent := t.TempDir()
				dst := filepath.Join(parent, "dst")
				mkdirWithMode(t, dst, 0o700)
				ok(t, os.Chmod(parent, mode))
				err := run(t.Context(), dst)
				ok(t, errors.Join(err, os.Chmod(parent, 0o700)))
				checkWritable(t, dst, want)
			}
		})
	})
}

// mountPoint returns the root of a file system of its own.
func mountPoint(t *testing.T, size string) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		t.Skipf("a tmpfs cannot be mounted: %v", err)
	}
	t.Cleanup(func() { ok(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func TestAStoreIsMadeAtAMountPoint(t *testing.T) {
	onRealDisk(t, func(t *testing.T, run maker, want model) {
		small := mountPoint(t, "16k")
		wantError(t, run(t.Context(), small), syscall.ENOSPC)
		if left, err := os.ReadDir(small); len(left) > 0 || err != nil {
			t.Errorf("a full disk was left with %v, %v", left, err)
		}
		dst := mountPoint(t, "64m")
		ok(t, run(t.Context(), dst))
		checkWritable(t, dst, want)
	})
}

func TestADamagedStoreGivesNoCheckpointOnAnotherFileSystem(t *testing.T) {
	dst := mountPoint(t, "64m")
	src, _ := closedStore(t, modes{0o700, 0o600})
	table := glob(t, src, "*.sst")[0]
	data, err := os.ReadFile(table)
	ok(t, errors.Join(err, os.WriteFile(table, flipAt(100)(data), 0)))
	wantCorruptFile(t, open(t, src, sift.Options{ReadOnly: true}).Checkpoint(t.Context(), dst), table)
}
