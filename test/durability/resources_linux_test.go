package durability

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine"
)

func init() { roles["scarce descriptors"] = useManyTablesWithFewDescriptors }

func glob(t *testing.T, dir, pattern string) []string {
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	return names
}

// quickDir is t.TempDir in memory if possible, for tests that sync often but prove nothing by it.
func quickDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "sift")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

// bulk writes keys of about 110 bytes in order, and returns them.
func bulk(db *sift.DB, keys int) (state, error) {
	g, want := newGenerator(1, 0, 0, 100), state{}
	for i := range keys {
		put := g.put(fmt.Sprintf("%06d", i))
		if err := apply(db, true, put); err != nil {
			return nil, err
		}
		want[put.key] = put.value
	}
	return want, nil
}

// unmappedFS reads tables with plain system calls.
type unmappedFS struct{ vfs.FS }

type unmappedDir struct{ vfs.Dir }

func (f unmappedFS) OpenDir(path string) (vfs.Dir, error) {
	dir, err := f.FS.OpenDir(path)
	return unmappedDir{dir}, err
}

func (d unmappedDir) Map(name string) (vfs.Reader, error) { return d.Open(name) }

func TestTableTruncatedUnderAnOpenStoreGivesErrors(t *testing.T) {
	for _, mapped := range []bool{true, false} {
		t.Run(fmt.Sprint("mapped=", mapped), func(t *testing.T) {
			dir, opts := t.TempDir(), roomy
			if !mapped {
				opts.SetEnv(engine.Env{FS: unmappedFS{vfs.OS}})
			}
			db := openReal(t, dir, opts)
			want, err := bulk(db, 2000)
			must(t, err, db.Flush())
			must(t, second(db.Get([]byte("000000")))) // loads the index while it is there
			for _, name := range glob(t, dir, "*.sst") {
				must(t, os.Truncate(name, 10_000))
			}
			excused, err := wrongAnswer(db, want, nil, sift.ErrCorrupt)
			if must(t, err); excused == 0 {
				t.Error("no read failed")
			}
			must(t, db.Put([]byte("001000"), []byte("new")), db.Flush())
			wantError(t, "Compact", db.Compact(context.Background(), sift.Range{}), sift.ErrCorrupt)
			must(t, db.Put([]byte("001001"), []byte("new")), db.Close())
			_, err = sift.Open(dir, roomy)
			wantError(t, "Open", err, sift.ErrCorrupt)
		})
	}
}

func second[T any](_ T, err error) error { return err }

func TestLogTruncatedUnderAnOpenStoreFailsWrites(t *testing.T) {
	t.Parallel()
	for _, keys := range []int{1, 2000} { // before and after the log is mapped
		for _, noSync := range []bool{false, true} {
			dir := t.TempDir()
			db := openReal(t, dir, roomy)
			want, err := bulk(db, keys)
			must(t, err, os.Truncate(glob(t, dir, "*.log")[0], 0))
			wantError(t, "the write", apply(db, noSync, edit{key: "late", value: "v"}), sift.ErrFailed)
			wantError(t, "Compact", db.Compact(context.Background(), sift.Range{}), sift.ErrFailed)
			wantState(t, db, want)
			wantError(t, "Close", db.Close(), sift.ErrFailed)
			_, err = sift.Open(dir, roomy)
			wantError(t, "Open", err, sift.ErrCorrupt)
		}
	}
}

const fewDescriptors = 32

func useManyTablesWithFewDescriptors(dir string) error {
	runtime.GOMAXPROCS(2) // Each worker needs a few.
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: fewDescriptors, Max: fewDescriptors}); err != nil {
		return err
	}
	opts := tiny
	opts.SetEnv(engine.Env{TableBytes: 1 << 10})
	db, err := sift.Open(dir, opts)
	if err != nil {
		return err
	}
	want, err := bulk(db, 12_000)
	if err = errors.Join(err, db.Close()); err != nil {
		return err
	}
	if db, err = sift.Open(dir, opts); err != nil {
		return err
	}
	tables := 0
	for _, run := range db.Stats().Runs {
		tables += len(run.Tables)
	}
	_, err = wrongAnswer(db, want, nil, nil)
	if err = errors.Join(err, db.Compact(context.Background(), sift.Range{}), db.Close()); err == nil {
		fmt.Println(tables)
	}
	return err
}

func TestTablesMayOutnumberDescriptors(t *testing.T) {
	t.Parallel()
	c := startChild(t, "scarce descriptors", quickDir(t))
	if tables := parseAck(t, c.line()); tables < 2*fewDescriptors {
		t.Errorf("the store had only %d tables", tables)
	}
	must(t, c.Wait())
}

type resources struct{ descriptors, mappings, files int }

// usage counts what the process holds of a store.
func usage(t *testing.T, dir string) (r resources) {
	for _, fd := range glob(t, "/proc/self/fd", "*") {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, dir) {
			r.descriptors++
		}
	}
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	r.mappings, r.files = strings.Count(string(maps), dir), len(glob(t, dir, "*"))
	return r
}

// It runs alone, since it counts the process's goroutines.
func TestOpeningAndClosingLeaksNothing(t *testing.T) {
	dir, want := quickDir(t), state{}
	goroutines, mostFiles := runtime.NumGoroutine(), 0
	for i := range 1000 / stride(10) {
		db, err := sift.Open(dir, tiny)
		must(t, err)
		put := edit{key: fmt.Sprint(i * 7919 % 1009), value: fmt.Sprint(i)}
		want[put.key] = put.value
		_, err = sift.Open(dir, tiny)
		wantError(t, "a second Open", err, sift.ErrLocked)
		must(t, apply(db, true, put), db.Close())
		if i%10 != 0 {
			continue
		}
		// This one fails late, with the tables and logs already open.
		log := glob(t, dir, "*.log")[1]
		data, err := os.ReadFile(log)
		must(t, err, os.Truncate(log, 1))
		_, err = sift.Open(dir, tiny)
		wantError(t, "Open with an emptied log", err, sift.ErrCorrupt)
		must(t, os.WriteFile(log, data, 0o600))
		used := usage(t, dir)
		if mostFiles = max(mostFiles, used.files); used.descriptors+used.mappings > 0 || used.files > 100 {
			t.Fatalf("after %d cycles: %+v", i, used)
		}
	}
	for wait := 0; runtime.NumGoroutine() > goroutines; wait++ {
		if time.Sleep(10 * time.Millisecond); wait == 1000 {
			t.Fatalf("%d goroutines became %d", goroutines, runtime.NumGoroutine())
		}
	}
	wantState(t, openReal(t, dir, readOnly), want)
	t.Logf("at most %d files", mostFiles)
}
