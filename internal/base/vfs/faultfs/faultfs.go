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
	"cmp"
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

	capacity        int64     // negative for no limit
	descriptorLimit int       // negative for no limit
	handles         []*handle // the open ones, oldest first
	passes          int       // of tally
}

var _ vfs.FS = (*FS)(nil)

// New returns an empty, healthy file system.
func New() *FS {
	return &FS{
		root:     newDir(vfs.Access{Mode: fs.ModePerm, Owned: true, User: DefaultUser, Group: DefaultUser}),
		process:  process{user: DefaultUser, groups: []int{DefaultUser}, umask: 0o022},
		capacity: -1, descriptorLimit: -1,
	}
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
	f.passes++
	return f.root.tally(f.passes)
}

// OpenHandles returns the number of directories, files and locks that have not been closed.
func (f *FS) OpenHandles() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.handles)
}

// OpenDescriptors returns how many descriptors count against the limit.
func (f *FS) OpenDescriptors() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.count((*handle).isDescriptor)
}

func (f *FS) freeBytes() int64 {
	if f.capacity < 0 {
		return vfs.UnlimitedBytes
	}
	f.passes++
	used := f.root.tally(f.passes)
	for _, h := range f.handles {
		if h.held != byName {
			used += h.node.tally(f.passes)
		}
	}
	return max(0, f.capacity-used)
}

func (f *FS) checkFreeDescriptor() error {
	if f.descriptorLimit >= 0 && f.count((*handle).isDescriptor) >= f.descriptorLimit {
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
	open := len(f.handles)
	err := run(fault.Effect)
	if fault.Err != nil {
		// An operation that happened but reports failure leaves no handle, and so no lock.
		err, f.handles = fault.Err, f.handles[:min(open, len(f.handles))]
	}
	return pathError(kind, path, err)
}

func pathError(op Kind, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: string(op), Path: path, Err: err}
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
	var d dir
	err := f.do(OpenDir, path, atomically(func() error {
		_, _, n, err := f.find(&f.process, path)
		if err = cmp.Or(f.checkFreeDescriptor(), err); err != nil {
			return err
		}
		if !n.isDir() {
			return syscall.ENOTDIR
		}
		if err = f.check(n, mayRead|maySearch); err == nil {
			d.handle = f.register(&handle{fs: f, path: path, node: n})
		}
		return err
	}))
	if err != nil {
		return nil, err
	}
	return &d, nil
}

// Mkdir implements [vfs.FS].
func (f *FS) Mkdir(path string, mode fs.FileMode) error {
	return f.do(Mkdir, path, atomically(func() error {
		parent, name, _, err := f.find(&f.process, path)
		if parent == nil {
			return err
		}
		return f.add(parent, name, newDir(f.newAccess(mode)))
	}))
}

// RemoveDir implements [vfs.FS].
func (f *FS) RemoveDir(path string) error {
	return f.do(Remove, path, atomically(func() error {
		parent, name, n, err := f.find(&f.process, path)
		switch {
		case err != nil:
			return err
		case !n.isDir():
			return syscall.ENOTDIR
		case len(n.entries) > 0:
			return syscall.ENOTEMPTY
		case n == f.root:
			return syscall.EBUSY
		case f.windows && f.holds(n, byDescriptor):
			return ErrInUse
		}
		err = f.edit(parent, entries{name: nil})
		n.removed = err == nil
		return err
	}))
}
