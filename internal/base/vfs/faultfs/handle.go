package faultfs

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"syscall"

	"github.com/siftkv/sift/internal/base/vfs"
)

// logStepBytes is the step by which a log reserves space.
const logStepBytes = 256

// holding is how a handle keeps its file.
type holding int

const (
	byDescriptor      holding = iota
	byTableDescriptor         // a descriptor in place of a mapping
	byMapping
	byName // it does not: each read opens the file again
)

// handle is an open file or directory, or a lock. Its file system's lock guards it.
type handle struct {
	fs     *FS
	dir    *dir // that opened it; nil for a directory
	path   string
	node   *node
	held   holding
	lock   lockMode // of the file, and of dir with it
	closed bool
}

func (h *handle) isDescriptor() bool { return h.held == byDescriptor || h.held == byTableDescriptor }

func (f *FS) register(h *handle) *handle {
	f.handles = append(f.handles, h)
	return h
}

// count returns how many open handles match.
func (f *FS) count(match func(*handle) bool) (n int) {
	for _, h := range f.handles {
		if match(h) {
			n++
		}
	}
	return n
}

func (f *FS) holds(n *node, how holding) bool {
	return f.count(func(h *handle) bool { return h.node == n && h.held == how }) > 0
}

func (h *handle) do(kind Kind, run func(Effect) error) error {
	return h.fs.do(kind, h.path, func(effect Effect) error {
		if h.closed {
			return fs.ErrClosed
		}
		return run(effect)
	})
}

// release closes the handle, and a directory's lock with it.
func (h *handle) release() error {
	if h.closed {
		return fs.ErrClosed
	}
	h.closed = true
	h.fs.handles = slices.DeleteFunc(h.fs.handles, func(open *handle) bool { return open == h || open.locks(h) })
	return nil
}

// Close is for handles that wrote nothing, and so have no failure to report.
func (h *handle) Close() error {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	return pathError(Close, h.path, h.release())
}

// checkSame turns the result of looking up the handle's name into ErrGone, unless it found the handle's file.
func (h *handle) checkSame(found *node, err error) error {
	if errors.Is(err, fs.ErrNotExist) || err == nil && found != h.node {
		return vfs.ErrGone
	}
	return err
}

type reader struct {
	*handle
	name string
	size int64
}

func (r *reader) Size() int64         { return r.size }
func (r *reader) Prefetch(_, _ int64) {}

func (r *reader) ReadAt(p []byte, off int64) (n int, err error) {
	err = r.do(Read, func(Effect) error {
		if off < 0 {
			return fs.ErrInvalid
		}
		if r.held == byName {
			if err := r.checkSame(r.dir.openFile(r.name, mayRead)); err != nil {
				return err
			}
		}
		n = int(min(int64(len(p)), max(0, r.node.size()-off)))
		written := copy(p, r.node.bytes[min(off, int64(len(r.node.bytes))):])
		clear(p[written:n])
		return nil
	})
	switch {
	case err != nil:
		return 0, err
	case n < len(p):
		return n, io.EOF
	}
	return n, nil
}

type writer struct {
	*handle
	reserves bool
	end      int
}

func (w *writer) Write(p []byte) (n int, err error) {
	err = w.do(Write, func(effect Effect) error {
		have := len(w.node.bytes)
		if w.end > have {
			return syscall.EIO // truncated under us
		}
		want := [...]int{NoEffect: 0, PartEffect: len(p) / 2, FullEffect: len(p)}[effect]
		size := w.end + want
		if w.reserves {
			size = roundUp(size, logStepBytes)
		}
		if size = max(size, have); size > have {
			size = have + int(min(int64(size-have), w.fs.freeBytes()))
		}
		n = min(want, size-w.end)
		w.node.write(p[:n], w.end, size)
		if w.end += n; n < want {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (w *writer) Append(p []byte) error {
	_, err := w.Write(p)
	return err
}

func (w *writer) Sync() error       { return w.do(Sync, w.node.sync) }
func (w *writer) SyncBeside() error { return w.Sync() }

func (w *writer) Truncate(size int64) error {
	return w.do(Truncate, atomically(func() error {
		switch {
		case size < 0:
			return syscall.EINVAL
		case size > int64(len(w.node.bytes)):
			return syscall.EIO // truncated under us
		}
		w.end = int(size)
		w.node.truncate(w.end)
		return nil
	}))
}

func (w *writer) Named(name string) error {
	return w.dir.on(Stat, name, func() error { return w.checkSame(w.fs.search(w.dir.node, name)) })
}

// Close releases the file even when it fails, as the operating system does.
func (w *writer) Close() error { return w.do(Close, func(Effect) error { return w.release() }) }
