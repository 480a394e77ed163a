package files

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// ValueFile is a file that handles may lead to: a value file, or a log that is still in use.
type ValueFile struct {
	// Handle is the open file, which outlives its name. A log has none until it is opened.
	Handle vfs.Reader
	Entry  *compaction.ValueFile // nil for a log
	valueKey
	identity base.Identity
	owner    *Tables
	users    int // guarded by Tables.mu
	values   atomic.Pointer[wal.Values]
}

// valueKey tells a log from the value file that it becomes, which is opened again and mapped.
type valueKey struct {
	num base.FileNum
	log bool
}

// Values returns the file's reader, once its header has been checked.
func (f *ValueFile) Values() (*wal.Values, error) {
	if v := f.values.Load(); v != nil {
		return v, nil
	}
	if f.log {
		return nil, base.Corrupt(PathOf(f.owner.dir, base.LogFile, f.num), 0, "a handle leads to a log that has no values")
	}
	return f.check(f.Entry.Kind())
}

func (f *ValueFile) check(kind base.FileKind) (*wal.Values, error) {
	v, err := openValues(f.Handle, kind, PathOf(f.owner.dir, kind, f.num), f.owner.keys, f.identity)
	if err == nil {
		f.values.Store(v)
	}
	return v, err
}

func openValues(file vfs.Reader, kind base.FileKind, path string, keys *base.Keys, id base.Identity) (*wal.Values, error) {
	v, err := wal.OpenValues(kind, path, file, keys)
	if err == nil && v.Identity != id {
		return nil, base.Corrupt(path, 0, "not the file that the manifest names")
	}
	return v, err
}

// Retain keeps the file open until Release, for a caller whose tree has it.
func (f *ValueFile) Retain() {
	f.owner.mu.Lock()
	defer f.owner.mu.Unlock()
	f.users++
}

// Release ends a Retain. A writer then discards a value file that nothing else uses.
func (f *ValueFile) Release() { f.release(f.owner.discardValues) }

func (f *ValueFile) release(last func(*ValueFile)) {
	f.owner.mu.Lock()
	f.users--
	unused := f.users == 0
	if unused {
		delete(f.owner.values, f.valueKey)
	}
	f.owner.mu.Unlock()
	if unused && f.Handle != nil {
		last(f)
	}
}

func closeValues(f *ValueFile) { _ = f.Handle.Close() } // It was only read, so nothing is lost.

// Values is the files that the handles of a tree, and of the memtables over it, lead to.
type Values map[base.FileNum]*ValueFile

// File returns the file that a handle leads to.
func (vs Values) File(h base.Handle) (*ValueFile, error) {
	if f := vs[h.File]; f != nil {
		return f, nil
	}
	return nil, base.Corrupt(base.ValueFile.Name(h.File), 0, "a handle leads to a file that is not the store's")
}

// Name returns the name of the file with a number. One that is no value file is a log.
func (vs Values) Name(num base.FileNum) string {
	if f := vs[num]; f != nil && !f.log {
		return f.Entry.Name()
	}
	return base.LogFile.Name(num)
}

// Open returns the reader of the file that a handle leads to.
func (vs Values) Open(h base.Handle) (*wal.Values, error) {
	f, err := vs.File(h)
	if err != nil {
		return nil, err
	}
	return f.Values()
}

// OpenLog readies a log for handles, before a memtable shows any. Calls must not overlap. Until
// then the log takes no descriptor, and no view keeps its space.
func (vs Values) OpenLog(num base.FileNum) (err error) {
	f := vs[num]
	if f == nil || !f.log {
		return fmt.Errorf("sift: %s is not in use", base.LogFile.Name(num))
	} else if f.Handle != nil {
		return nil
	}
	if f.Handle, err = f.owner.dir.Open(base.LogFile.Name(num)); err != nil {
		f.Handle = nil
		return missing(PathOf(f.owner.dir, base.LogFile, num), err)
	}
	if _, err = f.check(base.LogFile); err != nil {
		vs.closeLog(num)
	}
	return err
}

func (vs Values) closeLog(num base.FileNum) {
	f := vs[num]
	closeValues(f)
	f.Handle = nil
	f.values.Store(nil)
}

// OpenState is NewTree for all of a state's files.
func (s *Tables) OpenState(state *manifest.State) (*Tree, error) {
	tree, err := s.NewTree(state.Tables)
	if err != nil {
		return nil, err
	}
	tree.ValueFiles, tree.Values = state.Values, make(Values, len(state.Values)+len(state.Logs))
	for _, log := range state.Logs {
		tree.Values[log.File], _ = s.acquireValues(valueKey{log.File, true}, log.Identity, nil) // It opens nothing.
	}
	for _, entry := range state.Values {
		f, err := s.acquireValues(valueKey{entry.File, false}, entry.Identity, entry)
		if err != nil {
			s.release(tree.Files, closeTable)
			for _, f := range tree.Values {
				f.release(closeValues)
			}
			return nil, err
		}
		tree.Values[entry.File], tree.valueBytes = f, tree.valueBytes+entry.FileBytes
	}
	return tree, nil
}

func (s *Tables) acquireValues(key valueKey, id base.Identity, entry *compaction.ValueFile) (f *ValueFile, err error) {
	s.mu.Lock()
	if f = s.values[key]; f != nil {
		f.users++
	}
	s.mu.Unlock()
	if f != nil {
		return f, nil
	}
	f = &ValueFile{Entry: entry, valueKey: key, identity: id, owner: s, users: 1}
	if !key.log {
		if f.Handle, err = s.mapFile(entry.Kind(), entry.File, entry.FileBytes); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values[key] = f
	return f, nil
}

// mapFile opens a file that the manifest names, and checks its size.
func (s *Tables) mapFile(kind base.FileKind, num base.FileNum, bytes int64) (vfs.Reader, error) {
	path := PathOf(s.dir, kind, num)
	handle, err := s.dir.Map(kind.Name(num))
	if err != nil {
		return nil, missing(path, err)
	}
	if size := handle.Size(); size != bytes {
		reason := fmt.Sprintf("the file has %d bytes, and the manifest says %d", size, bytes)
		return nil, errors.Join(base.Corrupt(path, min(size, bytes), reason), handle.Close())
	}
	return handle, nil
}
