package durability

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine"
)

// The tests here change the limits or the user of a process, so each has one of its own.

var errUnavailable = errors.New("unavailable here")

func init() {
	for name, role := range map[string]func(dir string) error{
		"filtered": liveUnderAFilter, "NFS": liveByNFSRules, "small address space": outgrowTheAddressSpace,
		"no descriptor": outliveAShortage, "root": writeAsRoot,
	} {
		roles[name] = func(dir string) error { return cmp.Or(role(dir), errDone) }
	}
}

var errDone = errors.New("done")

func inChild(t *testing.T, role, dir string) {
	t.Helper()
	c := startChild(t, role, dir)
	line := c.line()
	switch err := c.Wait(); {
	case strings.HasPrefix(line, errUnavailable.Error()):
		t.Skip(line)
	case line != errDone.Error():
		t.Fatalf("the process ended with %v: %s", err, line)
	}
}

// live takes a new store through every kind of work, and closes it.
func live(db *sift.DB, dir string) error {
	ctx := context.Background()
	want, err := bulk(db, 5000)
	err = errors.Join(err, db.Sync(), db.Compact(ctx, sift.Range{}), db.Checkpoint(ctx, dir+".copy"), db.Verify(ctx))
	return errors.Join(err, second(wrongAnswer(db, want, nil, nil)), db.Close())
}

// answerCall gives a system call the seccomp action, if its first argument is one of those listed or none is.
func answerCall(call, action uint32, firstArguments ...uint32) error {
	const load, skipUnless, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const callOffset, firstArgumentOffset = 0, 16
	body := []unix.SockFilter{{Code: answer, K: action}}
	if len(firstArguments) > 0 {
		body = []unix.SockFilter{{Code: load, K: firstArgumentOffset}}
	}
	for _, argument := range firstArguments {
		body = append(body, unix.SockFilter{Code: skipUnless, K: argument, Jf: 1}, unix.SockFilter{Code: answer, K: action})
	}
	program := append([]unix.SockFilter{{Code: load, K: callOffset}, {Code: skipUnless, K: call, Jf: uint8(len(body))}}, body...)
	program = append(program, unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_ALLOW})
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // The next call will tell.
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}))); errno != 0 {
		return fmt.Errorf("%w: seccomp: %w", errUnavailable, errno)
	}
	return nil
}

// Package vfs is held to systemd's whole list. These are the calls outside it that a store might want.
func liveUnderAFilter(dir string) error {
	for _, call := range []uint32{unix.SYS_MINCORE, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT} {
		if err := answerCall(call, unix.SECCOMP_RET_KILL_PROCESS); err != nil {
			return err
		}
	}
	db, err := sift.Open(dir, sift.Options{MemtableBytes: 128 << 10})
	if err != nil {
		return err
	}
	return live(db, dir)
}

func TestStoreWorksUnderASystemCallFilter(t *testing.T) {
	t.Parallel()
	inChild(t, "filtered", filepath.Join(t.TempDir(), "store"))
}

// descriptorsOn returns the process's descriptors that are open on a path.
func descriptorsOn(path string) (fds []uint32) {
	for fd := range uint32(100) {
		if target, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); target == path {
			fds = append(fds, fd)
		}
	}
	return fds
}

// nfs refuses to lock a directory, as NFS does any descriptor that is not open for writing.
type nfs struct {
	vfs.FS
	store string
}

func (f nfs) OpenDir(path string) (vfs.Dir, error) {
	dir, err := f.FS.OpenDir(path)
	if err == nil && path == f.store {
		err = answerCall(unix.SYS_FLOCK, unix.SECCOMP_RET_ERRNO|uint32(unix.EBADF), descriptorsOn(path)...)
	}
	return dir, err
}

func liveByNFSRules(dir string) error {
	opts := roomy
	opts.SetEnv(engine.Env{FS: nfs{vfs.OS, dir}})
	db, err := sift.Open(dir, opts)
	if err != nil {
		return err
	}
	flags, err := unix.FcntlInt(uintptr(descriptorsOn(filepath.Join(dir, vfs.LockName))[0]), unix.F_GETFL, 0)
	if flags&unix.O_ACCMODE != unix.O_RDWR {
		return errors.Join(errors.New("the lock file is not open for writing"), err)
	}
	want, err := bulk(db, 100)
	if _, err := sift.Open(dir, opts); !errors.Is(err, sift.ErrLocked) {
		return errors.Join(errors.New("a second Open was not locked out"), err)
	}
	return errors.Join(err, db.Flush(), second(wrongAnswer(db, want, nil, nil)), db.Close())
}

func TestStoreHasOneWriterByNFSRules(t *testing.T) {
	t.Parallel()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	inChild(t, "NFS", dir)
}

// setLimit returns the limit that it replaces.
func setLimit(resource int, n uint64) (old uint64, err error) {
	var limit unix.Rlimit
	err = unix.Getrlimit(resource, &limit)
	old, limit.Cur = limit.Cur, n
	if err = errors.Join(err, unix.Setrlimit(resource, &limit), unix.Getrlimit(resource, &limit)); err != nil || limit.Cur != n {
		return old, errors.Join(fmt.Errorf("%w: the limit is ignored", errUnavailable), err)
	}
	return old, nil
}

// outgrowTheAddressSpace writes more than it could map, and reads it back.
func outgrowTheAddressSpace(dir string) error {
	const spareBytes, valueBytes, values = 320 << 20, 32 << 10, 400 << 5
	runtime.GOMAXPROCS(2) // Each thread takes address space too.
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	pages, _ := strconv.ParseUint(strings.Fields(string(statm))[0], 10, 64)
	if _, err := setLimit(unix.RLIMIT_AS, pages*uint64(os.Getpagesize())+spareBytes); err != nil {
		return err
	}
	db, err := sift.Open(dir, sift.Options{MemoryBytes: 16 << 20, NoSync: true, Compression: sift.NoCompression})
	if err != nil {
		return err
	}
	value := make([]byte, valueBytes)
	for i := 0; i < values && err == nil; i++ {
		key := fmt.Appendf(value[:0], "%06d", i)
		err = db.Put(key, value)
	}
	read := 0
	for e, scanErr := range db.Scan(sift.Range{}) {
		if err = errors.Join(err, scanErr); scanErr == nil && string(e.Value[:6]) == fmt.Sprintf("%06d", read) {
			read++
		}
	}
	if maps, _ := os.ReadFile("/proc/self/maps"); read != values || strings.Contains(string(maps), ".sst") {
		err = errors.Join(err, fmt.Errorf("it read %d values of %d, or mapped a table", read, values))
	}
	return errors.Join(err, db.Close())
}

func TestStoreMayOutgrowTheAddressSpace(t *testing.T) {
	if testing.Short() {
		t.Skip("writes 400 MiB")
	}
	t.Parallel()
	inChild(t, "small address space", t.TempDir())
}

// outliveAShortage has no free descriptor just when its manifest is due to be replaced.
func outliveAShortage(dir string) error {
	db, err := sift.Open(dir, roomy)
	if err != nil {
		return err
	}
	g, want := newGenerator(1, 6, 20_000, 40), state{}
	write := func() error {
		batch := g.batch()
		want = want.after(batch...)
		return apply(db, false, batch...)
	}
	for range 12 { // Each flush adds 40 KB or more to the manifest, which soon rolls over.
		err := write()
		old, limitErr := setLimit(unix.RLIMIT_NOFILE, 0)
		if err = errors.Join(limitErr, err, write()); err != nil {
			return err
		}
		for _, err := range []error{db.Flush(), db.Compact(context.Background(), sift.Range{})} {
			if !errors.Is(err, syscall.EMFILE) || errors.Is(err, sift.ErrFailed) {
				return errors.Join(errors.New("work with no descriptor gave the wrong result"), err)
			}
		}
		if err := errors.Join(second(setLimit(unix.RLIMIT_NOFILE, old)), db.Flush(), write()); err != nil {
			return err
		}
	}
	for waited := 0; db.Err() != nil && waited < 3000; waited++ {
		time.Sleep(10 * time.Millisecond)
	}
	return errors.Join(db.Err(), second(wrongAnswer(db, want, nil, nil)), db.Close())
}

func TestStoreResumesOnceDescriptorsAreFree(t *testing.T) {
	t.Parallel()
	inChild(t, "no descriptor", quickDir(t))
}

const serviceUser = 1001

// writeAsRoot makes one put between two of the store's owner.
func writeAsRoot(dir string) error {
	for i, user := range []int{serviceUser, 0, serviceUser} {
		if err := errors.Join(syscall.Seteuid(0), syscall.Setegid(user), syscall.Seteuid(user)); err != nil {
			return fmt.Errorf("%w: %w", errUnavailable, err)
		}
		syscall.Umask(map[int]int{0: 0o077, serviceUser: 0o027}[user])
		db, err := sift.Open(dir, tiny)
		if err != nil {
			return err
		}
		if err := errors.Join(apply(db, false, numberedBatch(i)...), db.Verify(context.Background()), db.Close()); err != nil {
			return err
		}
		names, _ := filepath.Glob(filepath.Join(dir, "*"))
		for _, name := range names {
			var st unix.Stat_t
			if err := unix.Stat(name, &st); err != nil || st.Uid != serviceUser || st.Gid != serviceUser || st.Mode&0o777 != 0o640 {
				return errors.Join(fmt.Errorf("user %d left %s to %d:%d with mode %o", user, name, st.Uid, st.Gid, st.Mode), err)
			}
		}
	}
	return nil
}

func TestRootLeavesAServicesStoreToItsOwner(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	must(t, os.Chmod(filepath.Dir(parent), 0o755), os.Chmod(parent, 0o777))
	inChild(t, "root", filepath.Join(parent, "store"))
}
