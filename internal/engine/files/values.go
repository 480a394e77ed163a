package files

import (
	"fmt"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/wal"
)

// ValueFile is a file that handles may lead to: a value file, or a log that is still in use.
type ValueFile struct {
	*openFile
	values atomic.Pointer[wal.Values]
}

// Values returns the file's reader, once its header has been checked.
func (f *ValueFile) Values() (*wal.Values, error) {
	if v := f.values.Load(); v != nil {
		return v, nil
	}
	if f.LiveLog {
		return nil, base.Corrupt(f.Path, 0, "a handle leads to a log that has no values")
	}
	return f.check()
}

func (f *ValueFile) check() (*wal.Values, error) {
	v, err := f.openValues(f.owner.keys)
	if err == nil {
		f.values.Store(v)
	}
	return v, err
}

func (s Stored) openValues(keys *base.Keys) (*wal.Values, error) {
	v, err := wal.OpenValues(s.Kind, s.Path, s.handle, keys)
	if err == nil && v.Identity != s.Identity {
		return nil, base.Corrupt(s.Path, 0, "not the file that the manifest names")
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
func (f *ValueFile) Release() { f.release(f.owner.discard) }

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
	if f := vs[num]; f != nil {
		return f.Name()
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
func (vs Values) OpenLog(num base.FileNum) error {
	f := vs[num]
	if f == nil || !f.LiveLog {
		return fmt.Errorf("sift: %s is not in use", base.LogFile.Name(num))
	} else if f.handle != nil {
		return nil
	}
	handle, err := f.owner.dir.Open(f.Name())
	if err != nil {
		return missing(f.Path, err)
	}
	f.handle = handle
	if _, err = f.check(); err != nil {
		f.closeLog()
	}
	return err
}

func (f *ValueFile) closeLog() {
	closeOnly("", f.handle)
	f.handle = nil
	f.values.Store(nil)
}
