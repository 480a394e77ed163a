//go:build unix

package vfs

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// nonblocking keeps open from waiting for the other end of a FIFO.
const nonblocking = unix.O_NONBLOCK

var fullErrors = []error{unix.ENOSPC, unix.EDQUOT}

// control makes a system call on f's descriptor, which stays open meanwhile.
func control(f *os.File, call func(fd int) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	if conn.Control(func(fd uintptr) {
		for err = call(int(fd)); errors.Is(err, unix.EINTR); {
			err = call(int(fd))
		}
	}) != nil {
		return fs.ErrClosed
	}
	return err
}

// openFile follows a symbolic link out of the directory, which os.Root would not. Bazel,
// Nix and git-annex present files that way.
func (d *osDir) openFile(name string, flag int, mode fs.FileMode) (*os.File, error) {
	var fd int
	err := control(d.self, func(dir int) (err error) {
		fd, err = unix.Openat(dir, name, flag|nonblocking|unix.O_CLOEXEC|unix.O_NOCTTY, uint32(mode))
		return err
	})
	if err != nil {
		return nil, err
	}
	_ = unix.SetNonblock(fd, false) // only so that os does not try to poll it
	return os.NewFile(uintptr(fd), d.pathOf(name)), nil
}

func (d *osDir) Sync() error { return d.fail("sync", ".", d.self.Sync()) }

// tryLockSelf reports false only if another holds the lock. Some file systems cannot lock a directory.
func (d *osDir) tryLockSelf(exclusive bool) bool {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	return !errors.Is(d.flock(how|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// unlockSelf does not leave it to Close, since readers and a child that is starting share the descriptor.
func (d *osDir) unlockSelf() { _ = d.flock(unix.LOCK_UN) }

func (d *osDir) flock(how int) error {
	return control(d.self, func(fd int) error { return unix.Flock(fd, how) })
}

func (d *osDir) stat(name string) (st unix.Stat_t, err error) {
	err = control(d.self, func(dir int) error { return unix.Fstatat(dir, name, &st, 0) })
	return st, err
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

func (d *osDir) leadsTo(name string, file fs.FileInfo) (bool, error) {
	want := statOf(file)
	if d.surelyLeadsTo(name, uint64(want.Dev), want.Ino) { //nolint:unconvert // the type varies
		return true, nil
	}
	st, err := d.stat(name)
	return st.Dev == want.Dev && st.Ino == want.Ino, err
}

func isSparse(info fs.FileInfo) bool { return statOf(info).Blocks*512 < info.Size() }

func (d *osDir) Access(name string) (Access, error) {
	st, err := d.stat(name)
	if err != nil {
		return Access{}, d.fail("stat", name, err)
	}
	return Access{Mode: fs.FileMode(st.Mode).Perm(), Owned: true, User: int(st.Uid), Group: int(st.Gid)}, nil
}

func setAccess(f *os.File, a Access) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	have := Access{Mode: info.Mode().Perm(), User: int(statOf(info).Uid), Group: int(statOf(info).Gid)}
	chown := func(user, group int) error {
		// Do not ask for what is sure to be refused: systemd may answer with SIGSYS.
		if os.Geteuid() != 0 && !isInGroup(group) {
			return fs.ErrPermission
		}
		return f.Chown(user, group)
	}
	return a.Apply(have, chown, func(mode fs.FileMode) error {
		return f.Chmod(mode | info.Mode()&(fs.ModeSetgid|fs.ModeSticky))
	})
}

func isInGroup(group int) bool {
	groups, _ := os.Getgroups()
	return group == os.Getegid() || slices.Contains(groups, group)
}

// softLimit returns one of the process's resource limits, or math.MaxInt64 for none.
func softLimit(resource int) int64 {
	var limit unix.Rlimit
	if unix.Getrlimit(resource, &limit) != nil {
		return math.MaxInt64
	}
	return int64(min(limit.Cur, math.MaxInt64))
}

func descriptorLimit() int64 { return softLimit(unix.RLIMIT_NOFILE) }

func mapForReading(f *os.File, size int) ([]byte, error) {
	data, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	if err == nil {
		advise(data, unix.MADV_RANDOM)
	}
	return data, err
}

func munmap(data []byte) error  { return unix.Munmap(data) }
func startReading(pages []byte) { advise(pages, unix.MADV_WILLNEED) }

// advise gives the kernel a hint. One that is refused costs only time: a real
// failure shows when the bytes are touched.
func advise(data []byte, advice int) { _ = unix.Madvise(data, advice) }

// availableBytes reads statfs's figures. A file system with no set size reports no blocks.
func availableBytes(blocks uint64, available, blockBytes int64) int64 {
	if blocks == 0 || blockBytes <= 0 || available > UnlimitedBytes/blockBytes {
		return UnlimitedBytes
	}
	return max(0, available) * blockBytes
}
