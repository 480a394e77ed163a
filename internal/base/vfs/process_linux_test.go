package vfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/siftkv/sift/internal/base/vfs"
)

// The tests here change their limits, user or mounts, so each has a process of its own.

const childDirVariable = "SIFT_TEST_CHILD_DIR"

// ampleAddressSpace is a finite limit that the process never reaches.
const ampleAddressSpace = min(math.MaxUint-1, 1<<50)

// runChild runs the calling test again in a new process, where body gets an empty directory
// that any user can reach. In the first process, it returns how that one ended.
func runChild(t *testing.T, cloneFlags uintptr, body func(path string)) error {
	t.Helper()
	if path := os.Getenv(childDirVariable); path != "" {
		body(path)
		return nil
	}
	path := t.TempDir()
	must(t, os.Chmod(filepath.Dir(path), 0o755), os.Chmod(path, 0o777))
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.timeout=60s", "-test.run=^"+t.Name()+"$")
	cmd.Dir, cmd.Env = path, append(os.Environ(), childDirVariable+"="+path)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: cloneFlags}
	out, err := cmd.CombinedOutput()
	if err != nil && cmd.Process == nil || bytes.Contains(out, []byte("--- SKIP")) {
		t.Skipf("this needs a process that cannot be had here: %v\n%s", err, out)
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func setLimit(t *testing.T, resource int, n uint64) {
	t.Helper()
	var limit unix.Rlimit
	must(t, unix.Getrlimit(resource, &limit))
	limit.Cur = n
	must(t, unix.Setrlimit(resource, &limit), unix.Getrlimit(resource, &limit))
	if limit.Cur != n {
		t.Skip("the limit is ignored, as under an emulator")
	}
}

// descriptorsOf returns the descriptors that are open on the paths that match a pattern.
func descriptorsOf(t *testing.T, pattern string) (fds []int) {
	for fd := range 1000 {
		path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
		matched, err := filepath.Match(pattern, path)
		must(t, err)
		if matched {
			fds = append(fds, fd)
		}
	}
	return fds
}

func isMapped(t *testing.T, path string) bool {
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	return bytes.Contains(maps, []byte(path))
}

func TestLimitedAddressSpaceIsLeftToTheHeap(t *testing.T) {
	must(t, runChild(t, 0, func(path string) {
		dir, data := openDir(t, vfs.OS, path), randomBytes(1<<20)
		writeFile(t, dir, "before", data)
		writeFile(t, dir, "after", data)
		opened(t, dir.Map, "before")
		setLimit(t, unix.RLIMIT_AS, ampleAddressSpace)
		if !bytes.Equal(readAll(t, opened(t, dir.Map, "after")), data) {
			t.Error("wrong bytes")
		}
		if before, after := isMapped(t, path+"/before"), isMapped(t, path+"/after"); !before || after {
			t.Errorf("mapped without a limit: %v; with one: %v", before, after)
		}
	}))
}

func TestUnmappedTablesTakeHalfTheDescriptors(t *testing.T) {
	must(t, runChild(t, 0, func(path string) {
		const limit, stores, tables = 64, 4, 100
		setLimit(t, unix.RLIMIT_AS, ampleAddressSpace)
		setLimit(t, unix.RLIMIT_NOFILE, limit)
		var readers []vfs.Reader
		var dir vfs.Dir
		for i := range stores * tables {
			if i%tables == 0 {
				store := filepath.Join(path, fmt.Sprint(i))
				must(t, os.Mkdir(store, 0o777))
				dir = openDir(t, vfs.OS, store)
				must(t, dir.Lock(anyone))
			}
			name := fmt.Sprint(i, ".table")
			must(t, os.WriteFile(filepath.Join(dir.Path(), name), fmt.Append(nil, i), 0o666))
			readers = append(readers, opened(t, dir.Map, name))
		}
		if n := len(descriptorsOf(t, path+"/*/*.table")); n != limit/2 {
			t.Errorf("tables hold %d descriptors, want %d", n, limit/2)
		}
		last := dir.Path()
		locked := openDir(t, vfs.OS, last)
		must(t, dir.Close(), locked.Lock(anyone), os.Rename(last, last+".moved"))
		for i, r := range readers {
			if got := readAll(t, r); string(got) != fmt.Sprint(i) {
				t.Errorf("table %d holds %q", i, got)
			}
		}
		must(t, os.Rename(last+".moved/398.table", last+".moved/399.table"))
		wantError(t, vfs.ErrGone, second(vfs.ReadAll(readers[398])), second(vfs.ReadAll(readers[399])))

		// Without the lock, a writer may remove a table at any time.
		unlocked := openDir(t, vfs.OS, path+"/0")
		r := opened(t, unlocked.Map, "0.table")
		must(t, unlocked.Remove("0.table"), second(vfs.ReadAll(r)), r.Close())

		for _, r := range readers {
			must(t, r.Close())
		}
		if n := len(descriptorsOf(t, last+".moved")); n != 2 {
			t.Errorf("%d descriptors are open on the directory, want only the 2 of its new holder", n)
		}
		opened(t, locked.Map, "300.table")
		if n := len(descriptorsOf(t, path+"/*/*.table")); n != 1 {
			t.Errorf("after the others were closed, one table holds %d descriptors", n)
		}
	}))
}

func TestSyncAndNamedNeedNoFreeDescriptor(t *testing.T) {
	must(t, runChild(t, 0, func(path string) {
		dir := openDir(t, vfs.OS, path)
		log := created(t, dir.CreateLog, "log")
		setLimit(t, unix.RLIMIT_NOFILE, 0)
		wantError(t, syscall.EMFILE, second(dir.Create("f", anyone)))
		must(t, log.Append([]byte("data")), log.Sync(), log.Named("log"), dir.Sync(), second(dir.FreeBytes()), dir.Remove("log"))
		wantError(t, vfs.ErrGone, log.Named("log"))
	}))
}

func becomeUser(t *testing.T, user, group int, moreGroups ...int) {
	t.Helper()
	_ = syscall.Seteuid(0) // as an earlier call left it; the next calls fail if this does
	if err := errors.Join(syscall.Setgroups(moreGroups), syscall.Setegid(group), syscall.Seteuid(user)); err != nil {
		t.Skip("only root can change users: ", err)
	}
}

func TestRealFilesTakeTheStoresOwnerAndMode(t *testing.T) {
	must(t, runChild(t, 0, func(path string) {
		syscall.Umask(0o077)
		checkAccessRules(t, openDir(t, vfs.OS, path), func(user int, groups ...int) { becomeUser(t, user, user, groups...) })
	}))
}

func TestLockFileThatCannotBeWrittenStillLocks(t *testing.T) {
	must(t, runChild(t, 0, func(path string) {
		must(t, os.WriteFile(filepath.Join(path, vfs.LockName), nil, 0o444))
		if os.Geteuid() == 0 {
			becomeUser(t, 1001, 1001)
		}
		must(t, openDir(t, vfs.OS, path).Lock(anyone))
		if held, err := lockFileOnly(t, path).TryLock(); held || err != nil {
			t.Errorf("the lock file was free: %v", err)
		}
	}))
}

// onSmallDisk gives body a file system of its own.
func onSmallDisk(t *testing.T, size int64, body func(path string)) {
	must(t, runChild(t, unix.CLONE_NEWNS, func(path string) {
		if err := unix.Mount("tmpfs", path, "tmpfs", 0, fmt.Sprint("size=", size)); err != nil {
			t.Skip("cannot mount a tmpfs: ", err)
		}
		body(path)
	}))
}

func freeBytes(t *testing.T, dir vfs.Dir) int64 {
	t.Helper()
	n, err := dir.FreeBytes()
	must(t, err)
	return n
}

func TestFullDiskGivesBackWhatWasAllocated(t *testing.T) {
	const size, spare = 4 << 20, 1 << 20
	onSmallDisk(t, size, func(path string) {
		dir := openDir(t, vfs.OS, path)
		must(t, dir.Allocate("spare", spare, anyone))
		if err := dir.Allocate("spare", 2*size, anyone); !vfs.IsFull(err) || freeBytes(t, dir) != size-spare {
			t.Errorf("%d bytes are free after %v", freeBytes(t, dir), err)
		}
		log, record, want := created(t, dir.CreateLog, "log"), randomBytes(1000), []byte{}
		for {
			if err := log.Append(record); vfs.IsFull(err) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			want = append(want, record...)
			if free := freeBytes(t, dir); size-spare-free-int64(len(want)) > free/32+int64(os.Getpagesize())+8<<10 {
				t.Fatalf("a log of %d bytes leaves only %d free", len(want), free)
			}
		}
		if len(want) < size-spare-len(record) {
			t.Errorf("the log took only %d bytes", len(want))
		}
		must(t, log.Truncate(int64(len(want))), log.Sync(), dir.Lock(anyone), dir.Rewrite("log"))
		must(t, dir.Allocate("empty", 0, anyone), dir.Allocate("spare", 0, anyone), log.Append(record), log.Sync())
		wantLog(t, dir, "log", append(want, record...))
	})
}

func TestAllocateFillsASparseCopy(t *testing.T) {
	const size, spare = 4 << 20, 1 << 20
	onSmallDisk(t, size, func(path string) {
		dir := openDir(t, vfs.OS, path)
		writeFile(t, dir, "spare", nil)
		must(t, os.Truncate(filepath.Join(path, "spare"), spare), dir.Allocate("spare", spare, anyone))
		if free := freeBytes(t, dir); free != size-spare {
			t.Errorf("%d bytes are free", free)
		}
	})
}

func TestSharedLockWorksOnAReadOnlyFileSystem(t *testing.T) {
	onSmallDisk(t, 1<<20, func(path string) {
		must(t, os.WriteFile(filepath.Join(path, vfs.LockName), nil, 0o666), unix.Mount("", path, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
		dir := openDir(t, vfs.OS, path)
		err := dir.Lock(anyone)
		if !errors.Is(err, syscall.EROFS) || !strings.Contains(err.Error(), path) {
			t.Errorf("Lock: %v", err)
		}
		must(t, dir.LockShared())
	})
}
