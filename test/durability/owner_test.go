package durability

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs"
)

// mustMeddle skips the test on Windows if that keeps an open store's files from being touched.
func mustMeddle(t *testing.T, err error) {
	t.Helper()
	if err != nil && runtime.GOOS == "windows" {
		t.Skip(err)
	}
	must(t, err)
}

func TestRemovingTheLockFileAdmitsNoSecondWriter(t *testing.T) {
	t.Parallel()
	dir, g := t.TempDir(), newGenerator(1, 200, 6, 20)
	db := openReal(t, dir, sift.Options{})
	want := fill(t, db, g, state{}, 1)
	mustMeddle(t, os.Remove(filepath.Join(dir, vfs.LockName)))
	wantError(t, "a second Open", second(sift.Open(dir, sift.Options{})), sift.ErrLocked)
	want = fill(t, db, g, want, 100)
	must(t, db.Close())
	wantState(t, openReal(t, dir, sift.Options{}), want)
}

func TestStoreThatIsDroppedWithoutCloseStaysLocked(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := startChild(t, "drop", dir) // The store can never be closed, so it needs a process to end with.
	if line := c.line(); line != "locked" {
		t.Fatalf("after a collection, a second Open says %q", line)
	}
	must(t, c.Wait())
	wantState(t, openReal(t, dir, tiny), state{}.after(numberedBatch(1)...))
}

func dropAndOpenAgain(dir string) error {
	db, err := sift.Open(dir, tiny)
	if err == nil {
		err = apply(db, false, numberedBatch(1)...)
	}
	if err != nil {
		return err
	}
	for range 5 {
		runtime.GC()
		time.Sleep(10 * time.Millisecond) // for finalizers
	}
	return holdUntilKilled(dir)
}

func TestStoreStaysInItsDirectoryWhenThePathLeadsElsewhere(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"rename", "symlink"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			parent, g := t.TempDir(), newGenerator(1, 40, 6, 50)
			current, first, other := filepath.Join(parent, "current"), filepath.Join(parent, "first"), filepath.Join(parent, "other")
			db := openReal(t, other, sift.Options{})
			wantOther := fill(t, db, g, state{}, 5)
			must(t, db.Close())
			if how == "symlink" {
				must(t, os.Mkdir(first, 0o777))
				mustMeddle(t, errors.Join(os.Symlink(first, current), second(os.Lstat(current)))) // Wine only pretends.
			}
			db = openReal(t, current, sift.Options{})
			want := fill(t, db, g, state{}, 5)
			must(t, db.Flush())
			want = fill(t, db, g, want, 5)
			if how == "symlink" {
				must(t, os.Remove(current), os.Symlink(other, current))
			} else {
				mustMeddle(t, os.Rename(current, first))
				must(t, os.Rename(other, current))
			}
			must(t, db.Compact(t.Context(), sift.Range{}))
			want = fill(t, db, g, want, 5)
			must(t, db.Close())
			wantState(t, openReal(t, first, sift.Options{}), want)
			wantState(t, openReal(t, current, sift.Options{}), wantOther)
		})
	}
}

func TestWritesAndCloseFailOnceTheDirectoryIsGone(t *testing.T) {
	t.Parallel()
	for name, learn := range map[string]func(*sift.DB) error{
		"Flush": (*sift.DB).Flush,
		"Put":   func(db *sift.DB) error { return db.Put([]byte("late"), nil) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "store")
			db := openReal(t, dir, sift.Options{})
			want := fill(t, db, newGenerator(1, 40, 6, 50), state{}, 1)
			mustMeddle(t, os.RemoveAll(dir))
			if learn(db) == nil {
				t.Fatal("no error")
			}
			for i := range 100 {
				wantError(t, "a write", apply(db, i%2 == 1, edit{key: fmt.Sprint(i), value: "v"}), sift.ErrFailed, vfs.ErrGone)
			}
			wantState(t, db, want)
			wantError(t, "Close", db.Close(), sift.ErrFailed)
			wantError(t, "the directory", second(os.Stat(dir)), os.ErrNotExist)
		})
	}
}

func TestWritesInMemoryAreSavedWhenALogOrTheManifestIsRemoved(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"*.log", "*.manifest"} {
		t.Run(pattern[2:], func(t *testing.T) {
			dir, g := t.TempDir(), newGenerator(1, 40, 6, 50)
			db := openReal(t, dir, sift.Options{})
			want := fill(t, db, g, state{}, 5)
			must(t, db.Flush())
			want = fill(t, db, g, want, 5)
			for _, name := range glob(t, dir, pattern) {
				if mustMeddle(t, os.Remove(name)); slices.Contains(glob(t, dir, pattern), name) {
					t.Skip("this system keeps a removed file's name while it is open")
				}
			}
			if err := db.Close(); err != nil {
				wantError(t, "Close", err, sift.ErrFailed, vfs.ErrGone)
			}
			wantState(t, openReal(t, dir, sift.Options{}), want)
		})
	}
}
