// Package faultfs is a simulated disk for tests. It keeps what a process would read
// apart from what has reached the platter, so that a missing sync loses data here
// as it would in a power cut.
//
// It promises as little as [vfs.FS] does. Until a file is synced, each sector
// written since may be old or new, in any combination, and its size may be anything
// between the two. Until a directory is synced, each change to it may or may not
// have happened, whatever the order. Only a rename within one directory is atomic.
package faultfs

import (
	"errors"
	"io"
	"sync"
	"syscall"

	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/tree"
)

// ErrInUse is Windows' refusal to remove or rename what is open.
var ErrInUse = errors.New("faultfs: file is in use")

// FS is a simulated file system. It is safe for concurrent use.
type FS struct {
	mu       sync.Mutex // not held while the injector runs
	root     *node
	inject   Injector
	windows  bool
	capacity int64 // negative for no limit
	handles  int
}

var _ vfs.FS = (*FS)(nil)

// New returns an empty, healthy file system.
func New() *FS { return &FS{root: tree.NewDir[inode](), capacity: -1} }

// Inject asks in about each later operation. Nil ends all faults.
func (f *FS) Inject(in Injector) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inject = in
}

// FollowWindowsRules makes open files, and directories that hold any, impossible
// to remove or rename. Link is refused, as [vfs.OS] refuses it there.
func (f *FS) FollowWindowsRules() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.windows = true
}

// SetCapacity limits the bytes in all files; a negative n lifts the limit. A write
// stores what fits and fails with ENOSPC, and a full disk takes no new file.
func (f *FS) SetCapacity(n int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.capacity = n
}

// UsedBytes returns the total size of the files that have a name.
func (f *FS) UsedBytes() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.usedBytes()
}

func (f *FS) usedBytes() (n int64) {
	seen := map[*node]bool{}
	walk(f.root, "/", func(_ string, file *node) {
		if !seen[file] {
			seen[file] = true
			n += int64(len(file.Data.bytes))
		}
	})
	return n
}

// room returns how many of n more bytes fit.
func (f *FS) room(n int) int {
	if f.capacity < 0 {
		return n
	}
	return int(min(int64(n), max(0, f.capacity-f.usedBytes())))
}

// OpenHandles returns the number of files and locks that have not been closed.
func (f *FS) OpenHandles() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.handles
}

// do runs an operation under the lock, to the extent that the injector lets it.
func (f *FS) do(kind Kind, path string, run func(Effect) error) error {
	f.mu.Lock()
	inject := f.inject
	f.mu.Unlock()
	var fault Fault
	if inject != nil {
		fault = inject(Op{Kind: kind, Path: path})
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
	return tree.PathError(string(kind), path, err)
}

// doAtomic is do for an operation that cannot happen in part.
func (f *FS) doAtomic(kind Kind, path string, run func() error) error {
	return f.do(kind, path, func(effect Effect) error {
		if effect != FullEffect {
			return nil
		}
		return run()
	})
}

// add gives a new node its name.
func (f *FS) add(path string, n *node) error {
	if _, err := f.root.Find(path); err != nil && f.room(1) == 0 {
		return syscall.ENOSPC
	}
	return f.changeNames(func() error { return f.root.Add(path, n) }, path)
}

// changeNames runs change, which alters the entries at paths, and notes in their
// directories what a power cut may undo.
func (f *FS) changeNames(change func() error, paths ...string) error {
	if err := change(); err != nil {
		return err
	}
	edits := map[*node]dirEdit{}
	for _, path := range paths {
		dir, name, err := f.root.Parent(path)
		if err != nil {
			return err
		}
		edits[dir] = append(edits[dir], dirEntry{name, dir.Entries[name]})
	}
	for dir, edit := range edits {
		dir.Data.unsynced = append(dir.Data.unsynced, edit)
	}
	return nil
}

func (f *FS) checkNotInUse(path string) (err error) {
	if n, findErr := f.root.Find(path); findErr == nil && f.windows {
		walk(n, path, func(_ string, file *node) {
			if file.Data.handles > 0 {
				err = ErrInUse
			}
		})
	}
	return err
}

// Create implements [vfs.FS].
func (f *FS) Create(path string) (vfs.File, error) { return f.create(path, false) }

// CreateLog implements [vfs.FS]. The file grows by steps, so zeros follow its data.
func (f *FS) CreateLog(path string) (vfs.Log, error) { return f.create(path, true) }

func (f *FS) create(path string, reserves bool) (vfs.Log, error) {
	file := &node{}
	if err := f.doAtomic(Create, path, func() error { return f.add(path, file) }); err != nil {
		return nil, err
	}
	return &writer{handle: f.newHandle(path, file), reserves: reserves}, nil
}

// Map implements [vfs.FS].
func (f *FS) Map(path string) (vfs.Reader, error) { return f.Open(path) }

// Open implements [vfs.FS].
func (f *FS) Open(path string) (vfs.Reader, error) {
	var file *node
	var size int64
	err := f.doAtomic(Open, path, func() (err error) {
		if file, err = f.root.File(path); err == nil {
			size = int64(len(file.Data.bytes))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &reader{handle: f.newHandle(path, file), size: size}, nil
}

// List implements [vfs.FS].
func (f *FS) List(dir string) ([]string, error) {
	var names []string
	err := f.doAtomic(List, dir, func() error {
		n, err := f.root.Dir(dir)
		if err == nil {
			names = n.Names()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

// Mkdir implements [vfs.FS].
func (f *FS) Mkdir(dir string) error {
	return f.doAtomic(Mkdir, dir, func() error { return f.add(dir, tree.NewDir[inode]()) })
}

// Remove implements [vfs.FS].
func (f *FS) Remove(path string) error {
	return f.doAtomic(Remove, path, func() error {
		if err := f.checkNotInUse(path); err != nil {
			return err
		}
		return f.changeNames(func() error { return f.root.Remove(path) }, path)
	})
}

// Rename implements [vfs.FS].
func (f *FS) Rename(from, to string) error {
	return f.doAtomic(Rename, from, func() error {
		if err := f.checkNotInUse(from); err != nil {
			return err
		}
		return f.changeNames(func() error { return f.root.Rename(from, to) }, from, to)
	})
}

// Link implements [vfs.FS].
func (f *FS) Link(from, to string) error {
	return f.doAtomic(Link, to, func() error {
		if f.windows {
			return errors.ErrUnsupported
		}
		return f.changeNames(func() error { return f.root.Link(from, to) }, to)
	})
}

// SyncDir implements [vfs.FS].
func (f *FS) SyncDir(dir string) error {
	return f.doAtomic(SyncDir, dir, func() error {
		n, err := f.root.Dir(dir)
		if err == nil {
			syncDir(n)
		}
		return err
	})
}

// Lock implements [vfs.FS].
func (f *FS) Lock(path string) (io.Closer, error) {
	var file *node
	err := f.doAtomic(Lock, path, func() (err error) {
		if file, err = f.root.File(path); err != nil {
			file = &node{}
			return f.add(path, file)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !file.Data.owner.TryLock() {
		return nil, tree.PathError(string(Lock), path, vfs.ErrLocked)
	}
	return closerFunc(sync.OnceValue(lock{f.newHandle(path, file)}.release)), nil
}
