package vfs_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// eachFS holds every file system to the same behaviour.
func eachFS(t *testing.T, test func(t *testing.T, fsys vfs.FS, at func(string) string)) {
	run := func(t *testing.T, fsys vfs.FS, dir string) {
		test(t, fsys, func(name string) string { return filepath.Join(dir, name) })
	}
	t.Run("os", func(t *testing.T) { run(t, vfs.OS, t.TempDir()) })
	t.Run("os without mappings", func(t *testing.T) {
		defer vfs.FailMappings()()
		run(t, vfs.OS, t.TempDir())
	})
	t.Run("mem", func(t *testing.T) { run(t, vfs.NewMem(), ".") })
	t.Run("simulated", func(t *testing.T) { run(t, faultfs.New(), "/") })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func writeFile(t testing.TB, fsys vfs.FS, path string, data []byte) {
	t.Helper()
	f, err := fsys.Create(path)
	must(t, err)
	_, err = f.Write(data)
	must(t, errors.Join(err, f.Sync(), f.Close()))
}

func opened(t testing.TB, open func(string) (vfs.Reader, error), path string) vfs.Reader {
	t.Helper()
	r, err := open(path)
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

func readAll(t testing.TB, r vfs.Reader) []byte {
	t.Helper()
	data, err := io.ReadAll(io.NewSectionReader(r, 0, r.Size()))
	must(t, err)
	return data
}

func TestReadsReturnWhatWasWritten(t *testing.T) {
	eachFS(t, func(t *testing.T, fsys vfs.FS, at func(string) string) {
		rng := rand.New(rand.NewPCG(1, 1))
		for _, size := range []int{0, 1, 4096, 64 << 10, 256 << 10, 1<<20 + 17} {
			data, path := randomBytes(size), at(string(rune('a'+size%23)))
			writeFile(t, fsys, path, data)
			for _, open := range []func(string) (vfs.Reader, error){fsys.Open, fsys.Map} {
				r, err := open(path)
				must(t, err)
				if r.Size() != int64(size) {
					t.Fatalf("Size = %d, want %d", r.Size(), size)
				}
				for range 200 {
					off, buf := rng.IntN(size+10), make([]byte, 1+rng.IntN(1<<rng.IntN(20)))
					r.Prefetch(int64(off-5), int64(len(buf)))
					want := data[min(off, size):min(off+len(buf), size)]
					n, err := r.ReadAt(buf, int64(off))
					if !bytes.Equal(buf[:n], want) || errors.Is(err, io.EOF) != (n < len(buf)) {
						t.Fatalf("%d bytes at %d of %d: got %d, %v", len(buf), off, size, n, err)
					}
				}
				if _, err := r.ReadAt(make([]byte, 1), -1); err == nil {
					t.Error("a negative offset was accepted")
				}
				must(t, r.Close())
			}
			must(t, fsys.Remove(path))
		}
	})
}

func TestLogInterleavesAppendsWritesAndSyncs(t *testing.T) {
	eachFS(t, func(t *testing.T, fsys vfs.FS, at func(string) string) {
		log, err := fsys.CreateLog(at("log"))
		must(t, err)
		rng, data := rand.New(rand.NewPCG(2, 2)), randomBytes(12<<20)
		for rest := data; len(rest) > 0; {
			n := rng.IntN(300)
			if rng.IntN(200) == 0 {
				n = rng.IntN(1 << rng.IntN(21))
			}
			p := rest[:min(n, len(rest))]
			rest = rest[len(p):]
			switch choice := rng.IntN(1000); {
			case choice == 0:
				must(t, errors.Join(log.Append(p), log.Sync()))
			case choice < 20:
				_, err := log.Write(p)
				must(t, err)
			default:
				must(t, log.Append(p))
			}
		}
		// Read before Close: a killed process would not have called it.
		got := readAll(t, opened(t, fsys.Open, at("log")))
		if !bytes.HasPrefix(got, data) || len(bytes.Trim(got[len(data):], "\x00")) > 0 {
			t.Error("the log is not its records followed by zeros")
		}
		must(t, log.Close())
		if log.Append([]byte("late")) == nil {
			t.Error("Append worked after Close")
		}
	})
}

func TestNamesFollowTheSameRules(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Link is refused on Windows")
	}
	eachFS(t, func(t *testing.T, fsys vfs.FS, at func(string) string) {
		must(t, fsys.Mkdir(at("d")))
		writeFile(t, fsys, at("d/b"), []byte("data"))
		must(t, errors.Join(fsys.Link(at("d/b"), at("d/a")), fsys.Rename(at("d"), at("e")), fsys.SyncDir(at("e"))))
		if names, err := fsys.List(at("e")); !slices.Equal(names, []string{"a", "b"}) {
			t.Errorf("List = %q, %v", names, err)
		}
		for want, errs := range map[error][]error{
			fs.ErrExist: {
				second(fsys.Create(at("e/a"))), second(fsys.CreateLog(at("e/a"))), fsys.Mkdir(at("e")),
				fsys.Link(at("e/a"), at("e/b")), fsys.Rename(at("e/a"), at("e/b")), fsys.Remove(at("e")),
			},
			fs.ErrNotExist: {
				second(fsys.Create(at("d/c"))), second(fsys.Open(at("e/c"))), second(fsys.Map(at("e/c"))),
				second(fsys.List(at("d"))), second(fsys.Lock(at("d/lock"))), fsys.Mkdir(at("d/c")),
				fsys.Remove(at("d")), fsys.Link(at("e/c"), at("f")), fsys.Rename(at("d"), at("f")),
			},
		} {
			for i, err := range errs {
				if !errors.Is(err, want) {
					t.Errorf("call %d: got %v, want %v", i, err, want)
				}
			}
		}
		if second(fsys.Open(at("e"))) == nil || second(fsys.List(at("e/a"))) == nil || fsys.Rename(at("e"), at("e/e")) == nil {
			t.Error("a directory was read, a file listed or a directory moved into itself")
		}
	})
}

func second[T any](_ T, err error) error { return err }

func TestRemovedFileStaysReadable(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not remove open files")
	}
	eachFS(t, func(t *testing.T, fsys vfs.FS, at func(string) string) {
		writeFile(t, fsys, at("f"), []byte("data"))
		r := opened(t, fsys.Map, at("f"))
		must(t, fsys.Remove(at("f")))
		if got := readAll(t, r); string(got) != "data" {
			t.Errorf("read %q", got)
		}
	})
}

func TestLockHasOneHolderAndKeepsItsFile(t *testing.T) {
	eachFS(t, func(t *testing.T, fsys vfs.FS, at func(string) string) {
		for range 2 {
			lock, err := fsys.Lock(at("lock"))
			must(t, err)
			if _, err := fsys.Lock(at("lock")); !errors.Is(err, vfs.ErrLocked) {
				t.Errorf("second Lock: %v", err)
			}
			must(t, errors.Join(lock.Close(), lock.Close()))
			if names, err := fsys.List(at(".")); !slices.Equal(names, []string{"lock"}) {
				t.Errorf("List = %q, %v", names, err)
			}
		}
	})
}
