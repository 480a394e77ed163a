package faultfs

import (
	"errors"
	"io"
	"io/fs"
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

// handle is an open file or directory. Its file system's lock guards it.
type handle struct {
	fs     *FS
	path   string
	node   *node
	held   holding
	closed bool
}

func (f *FS) newHandle(path string, n *node, held holding) *handle {
	h := &handle{fs: f, path: path, node: n, held: held}
	h.count(+1)
	return h
}

func (h *handle) count(step int) {
	h.fs.handles += step
	switch h.held {
	case byName:
		return
	case byMapping:
		h.node.mappings += step
	case byTableDescriptor:
		h.fs.tableDescriptors += step
		h.fs.descriptors += step
	case byDescriptor:
		h.fs.descriptors += step
	}
	h.fs.update(h.node, func() { h.node.handles += step })
}

func (h *handle) do(kind Kind, run func(Effect) error) error {
	return h.fs.do(kind, h.path, func(effect Effect) error {
		if h.closed {
			return fs.ErrClosed
		}
		return run(effect)
	})
}

func (h *handle) release() error {
	if h.closed {
		return fs.ErrClosed
	}
	h.closed = true
	h.count(-1)
	return nil
}

// Close is for handles that wrote nothing, and so have no failure to report.
func (h *handle) Close() error {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	return pathError(Close, h.path, h.release())
}

// abandon closes the handle, if any, of an operation that happened but reports failure.
func (h *handle) abandon() {
	if h != nil {
		_ = h.Close()
	}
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
	dir  *dir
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
	dir      *dir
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
		size = have + int(min(int64(max(0, size-have)), w.fs.freeBytes()))
		n = min(want, size-w.end)
		w.fs.update(w.node, func() { w.node.write(p[:n], w.end, size) })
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
		w.fs.update(w.node, func() { w.node.truncate(w.end) })
		return nil
	}))
}

func (w *writer) Named(name string) error {
	return w.dir.on(Stat, name, func() error { return w.checkSame(w.fs.search(w.dir.node, name)) })
}

// Close releases the file even when it fails, as the operating system does.
func (w *writer) Close() error { return w.do(Close, func(Effect) error { return w.release() }) }
