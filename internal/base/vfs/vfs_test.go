package vfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

var anyone vfs.Access

// eachDisk holds the simulated disk to the behaviour of the real one.
func eachDisk(t *testing.T, test func(t *testing.T, fsys vfs.FS, path string)) {
	t.Run("os", func(t *testing.T) { test(t, vfs.OS, t.TempDir()) })
	t.Run("simulated", func(t *testing.T) {
		fsys := faultfs.New()
		must(t, fsys.Mkdir("/store", 0o777))
		test(t, fsys, filepath.FromSlash("/store"))
	})
}

// eachDir holds every file system's directory to the same behaviour.
func eachDir(t *testing.T, test func(t *testing.T, dir vfs.Dir)) {
	eachDisk(t, func(t *testing.T, fsys vfs.FS, path string) { test(t, openDir(t, fsys, path)) })
	t.Run("mem", func(t *testing.T) {
		fsys := vfs.NewMem()
		must(t, vfs.MakeDir(fsys, "/", 0o777))
		test(t, openDir(t, fsys, "/"))
	})
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, want error, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if !errors.Is(err, want) {
			t.Errorf("call %d: got %v, want %v", i, err, want)
		}
	}
}

func second[T any](_ T, err error) error { return err }

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func openDir(t testing.TB, fsys vfs.FS, path string) vfs.Dir {
	t.Helper()
	dir, err := fsys.OpenDir(path)
	must(t, err)
	t.Cleanup(func() { _ = dir.Close() })
	return dir
}

func created(t testing.TB, create func(string, vfs.Access) (vfs.File, error), name string) vfs.File {
	t.Helper()
	f, err := create(name, anyone)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func writeFile(t testing.TB, dir vfs.Dir, name string, data []byte) {
	t.Helper()
	f := created(t, dir.Create, name)
	must(t, second(f.Write(data)), f.Sync(), f.Close())
}

func opened(t testing.TB, open func(string) (vfs.Reader, error), name string) vfs.Reader {
	t.Helper()
	r, err := open(name)
	must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func readAll(t testing.TB, r vfs.Reader) []byte {
	t.Helper()
	data, err := vfs.ReadAll(r)
	must(t, err)
	return data
}

func wantNames(t testing.TB, dir vfs.Dir, want ...string) {
	t.Helper()
	if names, err := dir.List(); err != nil || !slices.Equal(names, want) {
		t.Errorf("List = %q, %v, want %q", names, err, want)
	}
}

// wantLog checks that a log holds data, and then only zeros.
func wantLog(t testing.TB, dir vfs.Dir, name string, data []byte) {
	t.Helper()
	got := readAll(t, opened(t, dir.Open, name))
	if !bytes.HasPrefix(got, data) || len(bytes.Trim(got[len(data):], "\x00")) > 0 {
		t.Errorf("%s is not its %d bytes followed by zeros", name, len(data))
	}
}

func TestReadsReturnWhatWasWritten(t *testing.T) {
	eachDir(t, func(t *testing.T, dir vfs.Dir) {
		rng := rand.New(rand.NewPCG(1, 1))
		for _, size := range []int{0, 1, 4096, 64 << 10, 256 << 10, 1<<20 + 17} {
			data := randomBytes(size)
			writeFile(t, dir, "f", data)
			for _, open := range []func(string) (vfs.Reader, error){dir.Open, dir.Map} {
				r := opened(t, open, "f")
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
			must(t, dir.Remove("f"))
		}
	})
}

func TestFileInterleavesAppendsWritesSyncsAndTruncations(t *testing.T) {
	eachDir(t, func(t *testing.T, dir vfs.Dir) {
		for name, create := range map[string]func(string, vfs.Access) (vfs.File, error){"log": dir.CreateLog, "plain": dir.Create} {
			f, rng, want := created(t, create, name), rand.New(rand.NewPCG(2, 2)), []byte{}
			for rest := randomBytes(12 << 20); len(rest) > 0; {
				n := rng.IntN(300)
				if rng.IntN(200) == 0 {
					n = rng.IntN(1 << rng.IntN(21))
				}
				p := rest[:min(n, len(rest))]
				rest, want = rest[len(p):], append(want, p...)
				switch choice := rng.IntN(1000); {
				case choice == 0:
					must(t, f.Append(p), f.Sync())
				case choice == 1:
					want = want[:len(want)-rng.IntN(min(len(want), 200<<10)+1)]
					must(t, f.Append(p), f.Truncate(int64(len(want))))
				case choice < 20:
					must(t, second(f.Write(p)))
				default:
					must(t, f.Append(p))
				}
			}
			wantLog(t, dir, name, want) // before Close: a killed process would not have called it
			if f.Truncate(1<<30) == nil {
				t.Error("Truncate made the file longer")
			}
			must(t, f.Close(), dir.Rewrite(name))
			wantLog(t, dir, name, want)
			if f.Append([]byte("late")) == nil {
				t.Error("Append worked after Close")
			}
		}
	})
}

func TestNamesFollowTheSameRules(t *testing.T) {
	eachDir(t, func(t *testing.T, dir vfs.Dir) {
		writeFile(t, dir, "b", nil)
		writeFile(t, dir, "c", nil)
		must(t, dir.Rename("c", "a"), dir.Sync())
		wantNames(t, dir, "a", "b")
		wantError(t, fs.ErrExist, second(dir.Create("a", anyone)), second(dir.CreateLog("a", anyone)), dir.Rename("a", "b"))
		for _, err := range []error{second(dir.Open("c")), second(dir.Map("c")), dir.Remove("c"), dir.Rename("c", "d")} {
			wantError(t, fs.ErrNotExist, err)
			if e, ok := errors.AsType[*fs.PathError](err); !ok || e.Path != filepath.Join(dir.Path(), "c") {
				t.Errorf("%v does not carry the whole path", err)
			}
		}
	})
}

func TestDirectoriesFollowTheSameRules(t *testing.T) {
	eachDisk(t, func(t *testing.T, fsys vfs.FS, path string) {
		outer, inner := filepath.Join(path, "a"), filepath.Join(path, "a", "b")
		wantError(t, fs.ErrNotExist, fsys.Mkdir(inner, 0o777), second(fsys.OpenDir(outer)), fsys.RemoveDir(outer))
		must(t, vfs.MakeDir(fsys, inner, 0o700), vfs.MakeDir(fsys, inner, 0o700))
		wantError(t, fs.ErrExist, fsys.Mkdir(inner, 0o777), fsys.RemoveDir(outer))
		dir := openDir(t, fsys, outer)
		writeFile(t, dir, "f", nil)
		file := filepath.Join(outer, "f")
		for i, err := range []error{
			second(dir.Open("b")), second(dir.Map("b")), dir.Rewrite("b"), dir.Allocate("b", 1, anyone),
			second(fsys.OpenDir(file)), fsys.RemoveDir(file),
		} {
			if err == nil {
				t.Errorf("call %d took a directory for a file, or a file for a directory", i)
			}
		}
		must(t, fsys.RemoveDir(inner))
		wantNames(t, dir, "f")
	})
}

func TestLinkSharesAFile(t *testing.T) {
	eachDisk(t, func(t *testing.T, fsys vfs.FS, path string) {
		must(t, fsys.Mkdir(filepath.Join(path, "to"), 0o777))
		from, to := openDir(t, fsys, path), openDir(t, fsys, filepath.Join(path, "to"))
		writeFile(t, from, "f", []byte("data"))
		if runtime.GOOS == "windows" && fsys == vfs.OS {
			wantError(t, errors.ErrUnsupported, to.Link(from, "f"))
			return
		}
		must(t, to.Link(from, "f"))
		wantError(t, fs.ErrExist, to.Link(from, "f"))
		wantError(t, fs.ErrNotExist, to.Link(from, "g"))
		must(t, from.Remove("f"))
		wantLog(t, to, "f", []byte("data"))
	})
}

func TestReaderOutlivesItsNameAndItsDirectory(t *testing.T) {
	eachDir(t, func(t *testing.T, dir vfs.Dir) {
		writeFile(t, dir, "opened", []byte("data"))
		writeFile(t, dir, "mapped", []byte("data"))
		readers := []vfs.Reader{opened(t, dir.Open, "opened"), opened(t, dir.Map, "mapped")}
		must(t, dir.Remove("opened"))
		if runtime.GOOS != "windows" { // which may keep a mapped file
			must(t, dir.Remove("mapped"))
		}
		must(t, dir.Close())
		for _, r := range readers {
			if got := readAll(t, r); string(got) != "data" {
				t.Errorf("read %q", got)
			}
		}
	})
}

func TestNamedFollowsTheFile(t *testing.T) {
	eachDir(t, func(t *testing.T, dir vfs.Dir) {
		log := created(t, dir.CreateLog, "a")
		must(t, log.Append([]byte("data")), log.Sync(), log.Named("a"), dir.Rename("a", "b"), log.Named("b"))
		wantError(t, vfs.ErrGone, log.Named("a"))
		writeFile(t, dir, "a", []byte("data"))
		wantError(t, vfs.ErrGone, log.Named("a"))
		must(t, dir.Remove("b"))
		if names, _ := dir.List(); runtime.GOOS == "windows" && slices.Contains(names, "b") {
			t.Skip("without POSIX deletion, as under Wine, a name stays until its file is closed")
		}
		wantError(t, vfs.ErrGone, log.Named("b"))
	})
}

func TestLockHasOneHolderAndKeepsItsFile(t *testing.T) {
	eachDisk(t, func(t *testing.T, fsys vfs.FS, path string) {
		for range 2 {
			holder, other := openDir(t, fsys, path), openDir(t, fsys, path)
			must(t, holder.Lock(anyone))
			wantError(t, vfs.ErrLocked, other.Lock(anyone), other.LockShared(), holder.Lock(anyone))
			must(t, holder.Close(), other.Lock(anyone))
			wantNames(t, other, vfs.LockName)
			must(t, other.Close())
		}
		first, second, writer := openDir(t, fsys, path), openDir(t, fsys, path), openDir(t, fsys, path)
		must(t, first.LockShared(), second.LockShared(), first.Close())
		wantError(t, vfs.ErrLocked, writer.Lock(anyone))
		must(t, second.Close(), writer.Lock(anyone))
	})
}

func TestLockHoldsWithoutItsFile(t *testing.T) {
	eachDisk(t, func(t *testing.T, fsys vfs.FS, path string) {
		holder, other := openDir(t, fsys, path), openDir(t, fsys, path)
		must(t, holder.Lock(anyone))
		if err := other.Remove(vfs.LockName); runtime.GOOS != "windows" { // which refuses
			must(t, err)
		}
		wantError(t, vfs.ErrLocked, other.Lock(anyone), other.LockShared())
	})
}

// lockFileOnly is the lock of a build that writes format 1.
func lockFileOnly(t *testing.T, path string) *flock.Flock {
	lock := flock.New(filepath.Join(path, vfs.LockName))
	t.Cleanup(func() { must(t, lock.Close()) })
	return lock
}

func TestLockAndOlderBuildsKeepEachOtherOut(t *testing.T) {
	path := t.TempDir()
	older, dir := lockFileOnly(t, path), openDir(t, vfs.OS, path)
	must(t, older.Lock())
	wantError(t, vfs.ErrLocked, dir.Lock(anyone), dir.LockShared())
	must(t, older.Unlock())
	for _, lock := range []func(vfs.Dir) error{vfs.Dir.LockShared, func(d vfs.Dir) error { return d.Lock(anyone) }} {
		dir := openDir(t, vfs.OS, path)
		must(t, lock(dir))
		if held, err := older.TryLock(); held || err != nil {
			t.Errorf("the older build was not kept out: %v", err)
		}
		must(t, dir.Close())
	}
}

// Unless both sides ask otherwise, Windows refuses to open what is being removed, and the reverse.
func TestReaderAndWriterNeverRefuseEachOther(t *testing.T) {
	path := t.TempDir()
	writer, reader, done := openDir(t, vfs.OS, path), openDir(t, vfs.OS, path), make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 300 && err == nil; i++ {
			var f vfs.File
			if f, err = writer.CreateLog(fmt.Sprint(i, ".new"), anyone); err == nil {
				name := fmt.Sprint(i)
				err = errors.Join(f.Append([]byte("data")), writer.Rename(name+".new", name), f.Close(), writer.Remove(name))
			}
		}
		done <- err
	}()
	for len(done) == 0 {
		names, err := reader.List()
		for _, name := range names {
			r, openErr := reader.Open(name)
			if openErr == nil {
				err = errors.Join(err, second(vfs.ReadAll(r)), r.Close())
			} else if !errors.Is(openErr, fs.ErrNotExist) {
				err = errors.Join(err, openErr)
			}
		}
		if err != nil {
			t.Error(err)
			break
		}
	}
	must(t, <-done)
}

func TestSharedLockCreatesNothing(t *testing.T) {
	eachDisk(t, func(t *testing.T, fsys vfs.FS, path string) {
		reader := openDir(t, fsys, path)
		must(t, reader.LockShared())
		if runtime.GOOS != "windows" { // which has nothing to lock
			wantError(t, vfs.ErrLocked, openDir(t, fsys, path).Lock(anyone))
		}
		wantNames(t, reader)
	})
}

func TestAllocateResizes(t *testing.T) {
	eachDisk(t, func(t *testing.T, fsys vfs.FS, path string) {
		dir := openDir(t, fsys, path)
		for _, size := range []int64{0, 100_000, 100_000, 300_000, 5, 0} {
			must(t, dir.Allocate("spare", size, anyone))
			r := opened(t, dir.Open, "spare")
			if got := len(readAll(t, r)); int64(got) != size {
				t.Errorf("the file has %d bytes, want %d", got, size)
			}
			must(t, r.Close())
		}
		if free, err := dir.FreeBytes(); free <= 0 || err != nil {
			t.Errorf("FreeBytes = %d, %v", free, err)
		}
	})
}

func TestIsFullKnowsDisksAndQuotas(t *testing.T) {
	for err, want := range map[error]bool{syscall.ENOSPC: true, syscall.EDQUOT: true, syscall.EIO: false, syscall.EMFILE: false} {
		if got := vfs.IsFull(fmt.Errorf("flush: %w", &fs.PathError{Err: err})); got != want {
			t.Errorf("IsFull(%v) = %v", err, got)
		}
	}
}

func TestMakeDirSurvivesAPowerCutAndKeepsParentsOpen(t *testing.T) {
	disk := faultfs.New()
	must(t, vfs.MakeDir(disk, "/a/b", 0o700))
	for path, want := range map[string]fs.FileMode{"/a": 0o755, "/a/b": 0o700} {
		if a, err := openDir(t, disk.PowerCut(faultfs.Survival{}), path).Access("."); a.Mode != want {
			t.Errorf("%s has mode %o (%v), want %o", path, a.Mode, err, want)
		}
	}
	must(t, disk.Chmod("/a", 0o111), vfs.MakeDir(disk, "/a/b", 0o700))
}

func TestMemoryReaderKeepsWhatATruncationTakesBack(t *testing.T) {
	dir, data := openDir(t, vfs.NewMem(), "/"), randomBytes(200<<10)
	f := created(t, dir.Create, "f")
	must(t, f.Append(data))
	r := opened(t, dir.Map, "f")
	must(t, f.Truncate(70<<10), f.Append(make([]byte, 200<<10)))
	if !bytes.Equal(readAll(t, r), data) {
		t.Error("the reader's bytes changed under it")
	}
}
