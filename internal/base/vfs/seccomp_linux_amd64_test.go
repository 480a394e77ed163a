package vfs_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/siftkv/sift/internal/base/vfs"
)

// serviceCalls is a part of what systemd allows under SystemCallFilter=@system-service ~@privileged.
var serviceCalls = map[string]uint32{
	"brk": unix.SYS_BRK, "clock_gettime": unix.SYS_CLOCK_GETTIME, "clock_nanosleep": unix.SYS_CLOCK_NANOSLEEP,
	"clone": unix.SYS_CLONE, "clone3": unix.SYS_CLONE3, "close": unix.SYS_CLOSE,
	"epoll_create1": unix.SYS_EPOLL_CREATE1, "epoll_ctl": unix.SYS_EPOLL_CTL, "epoll_pwait": unix.SYS_EPOLL_PWAIT,
	"eventfd2": unix.SYS_EVENTFD2, "exit": unix.SYS_EXIT, "exit_group": unix.SYS_EXIT_GROUP,
	"fadvise64": unix.SYS_FADVISE64, "fallocate": unix.SYS_FALLOCATE, "fchmod": unix.SYS_FCHMOD,
	"fcntl": unix.SYS_FCNTL, "fdatasync": unix.SYS_FDATASYNC, "flock": unix.SYS_FLOCK,
	"fstat": unix.SYS_FSTAT, "fstatfs": unix.SYS_FSTATFS, "fsync": unix.SYS_FSYNC,
	"ftruncate": unix.SYS_FTRUNCATE, "futex": unix.SYS_FUTEX, "getdents64": unix.SYS_GETDENTS64,
	"getegid": unix.SYS_GETEGID, "geteuid": unix.SYS_GETEUID, "getgroups": unix.SYS_GETGROUPS,
	"getpid": unix.SYS_GETPID, "getrandom": unix.SYS_GETRANDOM, "gettid": unix.SYS_GETTID,
	"getrlimit": unix.SYS_GETRLIMIT, "linkat": unix.SYS_LINKAT, "lseek": unix.SYS_LSEEK,
	"madvise": unix.SYS_MADVISE, "mkdirat": unix.SYS_MKDIRAT, "mmap": unix.SYS_MMAP,
	"mprotect": unix.SYS_MPROTECT, "munmap": unix.SYS_MUNMAP, "nanosleep": unix.SYS_NANOSLEEP,
	"newfstatat": unix.SYS_NEWFSTATAT, "openat": unix.SYS_OPENAT, "prctl": unix.SYS_PRCTL,
	"pread64": unix.SYS_PREAD64, "prlimit64": unix.SYS_PRLIMIT64, "pwrite64": unix.SYS_PWRITE64,
	"read": unix.SYS_READ, "renameat": unix.SYS_RENAMEAT, "restart_syscall": unix.SYS_RESTART_SYSCALL,
	"rseq": unix.SYS_RSEQ, "rt_sigaction": unix.SYS_RT_SIGACTION, "rt_sigprocmask": unix.SYS_RT_SIGPROCMASK,
	"rt_sigreturn": unix.SYS_RT_SIGRETURN, "sched_getaffinity": unix.SYS_SCHED_GETAFFINITY, "sched_yield": unix.SYS_SCHED_YIELD,
	"set_robust_list": unix.SYS_SET_ROBUST_LIST, "sigaltstack": unix.SYS_SIGALTSTACK, "statx": unix.SYS_STATX,
	"tgkill": unix.SYS_TGKILL, "unlinkat": unix.SYS_UNLINKAT, "write": unix.SYS_WRITE,
}

// systemdSet returns the calls in one of systemd's sets, and in the sets that it names.
func systemdSet(t *testing.T, name string, calls map[string]bool) map[string]bool {
	out, err := exec.Command("systemd-analyze", "syscall-filter", name).Output()
	if err != nil {
		t.Skip("systemd-analyze: ", err)
	}
	for _, line := range strings.Split(string(out), "\n")[1:] {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "@") {
			systemdSet(t, line, calls)
		} else {
			calls[line] = true
		}
	}
	return calls
}

func TestServiceCallsAgreeWithSystemd(t *testing.T) {
	allowed, denied := systemdSet(t, "@system-service", map[string]bool{}), systemdSet(t, "@privileged", map[string]bool{})
	for name := range serviceCalls {
		if !allowed[name] || denied[name] {
			t.Errorf("systemd does not allow %s", name)
		}
	}
}

// Offsets in struct seccomp_data.
const callNumber, firstArgument = 0, 16

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func skipUnless(value uint32, instructions uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: instructions}
}

func verdict(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func installFilter(t *testing.T, program ...unix.SockFilter) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	must(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}))); errno != 0 {
		t.Skip("seccomp: ", errno)
	}
}

// runAsService ends the process at any later call that is not in serviceCalls.
func runAsService(t *testing.T) {
	program := []unix.SockFilter{load(callNumber)}
	for _, call := range serviceCalls {
		program = append(program, skipUnless(call, 1), verdict(unix.SECCOMP_RET_ALLOW))
	}
	installFilter(t, append(program, verdict(unix.SECCOMP_RET_KILL_PROCESS))...)
}

func TestServiceFilterEndsAProcessThatCallsMincore(t *testing.T) {
	err := runChild(t, 0, func(string) {
		setLimit(t, unix.RLIMIT_CORE, 0)
		runAsService(t)
		_, _, _ = unix.Syscall(unix.SYS_MINCORE, 0, 0, 0)
	})
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.Sys().(syscall.WaitStatus).Signal() != unix.SIGSYS {
		t.Errorf("the process ended with %v", err)
	}
}

func TestEveryCallWorksUnderSystemdsFilter(t *testing.T) {
	must(t, runChild(t, 0, func(path string) {
		if os.Geteuid() == 0 {
			becomeUser(t, 1001, 1001)
		}
		runAsService(t)
		must(t, vfs.MakeDir(vfs.OS, filepath.Join(path, "copy"), 0o700))
		dir, other, data := openDir(t, vfs.OS, path), openDir(t, vfs.OS, filepath.Join(path, "copy")), randomBytes(1<<20)
		ours, err := other.Access(".")
		must(t, err, other.SetAccess(ours), other.LockShared(), dir.Lock(ours), dir.Allocate("spare", 1<<20, ours))

		// A group that is not the service's, as chown -R without one leaves, must not end it either.
		log, err := dir.CreateLog("log", owned(0o660, ours.User, 54321))
		must(t, err)
		for i := 0; i < len(data); i += 1024 {
			must(t, log.Append(data[i:i+1024]))
		}
		must(t, log.Truncate(int64(len(data))), log.Sync(), log.Named("log"), log.Close(), dir.Rewrite("log"))
		must(t, dir.Rename("log", "table"), other.Link(dir, "table"), dir.Sync(), second(dir.List()), second(dir.FreeBytes()))
		evict(t, filepath.Join(path, "table"))
		r, got := opened(t, dir.Map, "table"), make([]byte, 512)
		for off := 0; off < len(data); off += len(got) {
			r.Prefetch(int64(off), int64(off%20_000))
			if _, err := r.ReadAt(got, int64(off)); err != nil || !bytes.Equal(got, data[off:off+len(got)]) {
				t.Fatalf("wrong bytes at %d: %v", off, err)
			}
		}
		must(t, r.Close(), dir.Remove("table"))
	}))
}

// NFS refuses an exclusive lock on a descriptor that is not open for writing, which a directory's never is.
func TestLockWorksByNFSRules(t *testing.T) {
	must(t, runChild(t, 0, func(path string) {
		holder, other := openDir(t, vfs.OS, path), openDir(t, vfs.OS, path)
		for _, fd := range descriptorsOf(t, path) {
			installFilter(t, load(callNumber), skipUnless(unix.SYS_FLOCK, 3), load(firstArgument), skipUnless(uint32(fd), 1),
				verdict(unix.SECCOMP_RET_ERRNO|uint32(unix.EBADF)), verdict(unix.SECCOMP_RET_ALLOW))
			wantError(t, unix.EBADF, unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB))
		}
		must(t, holder.Lock(anyone))
		wantError(t, vfs.ErrLocked, other.Lock(anyone), other.LockShared())
		fds := descriptorsOf(t, filepath.Join(path, vfs.LockName))
		if len(fds) != 1 {
			t.Fatalf("the lock file has %d descriptors", len(fds))
		}
		if flags, err := unix.FcntlInt(uintptr(fds[0]), unix.F_GETFL, 0); flags&unix.O_ACCMODE != unix.O_RDWR {
			t.Errorf("the lock file is open with flags %#x (%v)", flags, err)
		}
	}))
}

func TestOldKernelNeedsNeitherFallocateNorStatx(t *testing.T) {
	const size, spare = 4 << 20, 1 << 20
	onSmallDisk(t, size, func(path string) {
		installFilter(t, load(callNumber),
			skipUnless(unix.SYS_FALLOCATE, 1), verdict(unix.SECCOMP_RET_ERRNO|uint32(unix.EOPNOTSUPP)),
			skipUnless(unix.SYS_STATX, 1), verdict(unix.SECCOMP_RET_ERRNO|uint32(unix.ENOSYS)),
			verdict(unix.SECCOMP_RET_ALLOW))
		dir := openDir(t, vfs.OS, path)
		must(t, dir.Allocate("spare", spare, anyone))
		if err := dir.Allocate("spare", 2*size, anyone); !vfs.IsFull(err) || freeBytes(t, dir) != size-spare {
			t.Errorf("%d bytes are free after %v", freeBytes(t, dir), err)
		}
		log := created(t, dir.CreateLog, "log")
		must(t, log.Append([]byte("data")), log.Sync(), log.Named("log"))
		wantError(t, vfs.ErrGone, log.Named("spare"))
		wantLog(t, dir, "log", []byte("data"))
	})
}
