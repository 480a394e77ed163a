// Package faultfs is a simulated disk for tests. It keeps what a process would read
// apart from what has reached the platter, so that a missing sync loses data here
// as it would in a power cut.
//
// It promises as little as [vfs.FS] does. Until a file is synced, each sector
// written since may be old or new, in any combination, and its size may be anything
// between the two. Until a directory is synced, each change to it may or may not
// have happened, whatever the order. Only a rename is atomic.
package faultfs

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/siftkv/sift/internal/base/vfs"
)

// ErrInUse is Windows' refusal to remove a mapped file or an open directory.
var ErrInUse = fmt.Errorf("faultfs: file is in use: %w", syscall.EBUSY)

// FS is a simulated file system. It is safe for concurrent use.
type FS struct {
	mu     sync.Mutex // not held while the injector runs
	root   *node
	inject Injector
	process

	windows, refusesMappings, ignoresLocks bool

	capacity     int64 // negative for no limit
	namedBytes   int64
	removedBytes int64 // of files that are still open

	descriptorLimit  int // negative for no limit
	descriptors      int
	tableDescriptors int // those that Map holds
	handles          int
}

var _ vfs.FS = (*FS)(nil)

// New returns an empty, healthy file system.
func New() *FS {
	root := newDir(vfs.Access{Mode: fs.ModePerm, Owned: true, User: DefaultUser, Group: DefaultUser})
	return newFS(root, process{user: DefaultUser, groups: []int{DefaultUser}, umask: 0o022})
}

func newFS(root *node, p process) *FS {
	f := &FS{root: root, process: p, capacity: -1, descriptorLimit: -1}
	root.walk("/", func(_ string, n *node) { f.update(n, func() { n.links++ }) })
	return f
}

func (f *FS) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// Inject asks in about each later operation. Nil ends all faults.
func (f *FS) Inject(in Injector) { f.set(func() { f.inject = in }) }

// FollowWindowsRules makes mapped files and open directories impossible to remove.
// Link is refused, as [vfs.OS] refuses it there.
func (f *FS) FollowWindowsRules() { f.set(func() { f.windows = true }) }

// SetCapacity limits the bytes in all files, removed ones that are open included; a negative n
// lifts the limit. A write stores what fits and fails with ENOSPC, and a full disk takes no new file.
func (f *FS) SetCapacity(n int64) { f.set(func() { f.capacity = n }) }

// SetDescriptorLimit makes an operation that would need more than n descriptors fail with
// EMFILE; a negative n lifts the limit. A directory, a lock and a file that is not mapped each
// hold one. List, Map, Allocate and Rewrite need one for a moment.
func (f *FS) SetDescriptorLimit(n int) { f.set(func() { f.descriptorLimit = n }) }

// RefuseMappings makes Map do as [vfs.OS] does without address space: it holds descriptors up
// to half the limit, and beyond that a locked directory's files are opened again for each read.
func (f *FS) RefuseMappings(refuse bool) { f.set(func() { f.refusesMappings = refuse }) }

// IgnoreLocks makes every lock succeed and keep nobody out, as some network and container mounts do.
func (f *FS) IgnoreLocks(ignore bool) { f.set(func() { f.ignoresLocks = ignore }) }

// UsedBytes returns the total size of the files that have a name.
func (f *FS) UsedBytes() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.namedBytes
}

// OpenHandles returns the number of directories, files and locks that have not been closed.
func (f *FS) OpenHandles() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.handles
}

// OpenDescriptors returns how many descriptors count against the limit.
func (f *FS) OpenDescriptors() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.descriptors
}

func (f *FS) freeBytes() int64 {
	if f.capacity < 0 {
		return vfs.UnlimitedBytes
	}
	return max(0, f.capacity-f.namedBytes-f.removedBytes)
}

func (f *FS) checkFreeDescriptor() error {
	if f.descriptorLimit >= 0 && f.descriptors >= f.descriptorLimit {
		return syscall.EMFILE
	}
	return nil
}

// do runs an operation under the lock, to the extent that the injector lets it.
func (f *FS) do(kind Kind, path string, run func(Effect) error) error {
	f.mu.Lock()
	inject := f.inject
	f.mu.Unlock()
	var fault Fault
	if inject != nil {
		fault = inject(Op{Kind: kind, Path: filepath.ToSlash(path)})
	}
	if fault.Err == nil {
		fault.Effect = FullEffect
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	err := run(fault.Effect)
	if fault.Err != nil {
		err = fault.Err
	}
	return pathError(kind, path, err)
}

// atomically adapts an operation that cannot happen in part.
func atomically(run func() error) func(Effect) error {
	return func(effect Effect) error {
		if effect != FullEffect {
			return nil
		}
		return run()
	}
}

// OpenDir implements [vfs.FS]. The Dir follows its directory through renames.
func (f *FS) OpenDir(path string) (vfs.Dir, error) {
	var h *handle
	err := f.do(OpenDir, path, atomically(func() error {
		if err := f.checkFreeDescriptor(); err != nil {
			return err
		}
		n, err := f.find(path, f.search)
		if err != nil {
			return err
		}
		if !n.isDir() {
			return syscall.ENOTDIR
		}
		if err = f.check(n, mayRead|maySearch); err == nil {
			h = f.newHandle(path, n, byDescriptor)
		}
		return err
	}))
	if err != nil {
		h.abandon()
		return nil, err
	}
	return &dir{handle: h}, nil
}

// Mkdir implements [vfs.FS].
func (f *FS) Mkdir(path string, mode fs.FileMode) error {
	return f.do(Mkdir, path, atomically(func() error {
		parent, name, err := f.parent(path, f.search)
		if err != nil {
			return err
		}
		return f.add(parent, name, newDir(f.newAccess(mode)))
	}))
}

// RemoveDir implements [vfs.FS].
func (f *FS) RemoveDir(path string) error {
	return f.do(Remove, path, atomically(func() error {
		parent, name, err := f.parent(path, f.search)
		if err != nil {
			return err
		}
		n, err := f.search(parent, name)
		switch {
		case err != nil:
			return err
		case !n.isDir():
			return syscall.ENOTDIR
		case len(n.entries) > 0:
			return syscall.ENOTEMPTY
		case n == f.root:
			return syscall.EBUSY
		case f.windows && n.handles > 0:
			return ErrInUse
		}
		return f.remove(parent, name)
	}))
}

func (f *FS) remove(dir *node, name string) error {
	err := f.check(dir, mayWrite)
	if err == nil {
		f.edit(dir, dirEntry{name, nil})
	}
	return err
}
