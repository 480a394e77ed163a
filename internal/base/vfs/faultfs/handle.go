package faultfs

import (
	"bytes"
	"io/fs"
	"syscall"

	"github.com/siftkv/sift/internal/base/vfs/tree"
)

// logStepBytes is the step by which a log reserves space.
const logStepBytes = 256

// handle is an open file. Its file system's lock guards it.
type handle struct {
	fs     *FS
	path   string
	inode  *inode
	closed bool
}

func (f *FS) newHandle(path string, file *node) *handle {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handles++
	file.Data.handles++
	return &handle{fs: f, path: path, inode: &file.Data}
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
	h.fs.handles--
	h.inode.handles--
	return nil
}

// Close is for handles that wrote nothing, and so have no failure to report.
func (h *handle) Close() error {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	return tree.PathError(string(Close), h.path, h.release())
}

type reader struct {
	*handle
	size int64
}

func (r *reader) Size() int64         { return r.size }
func (r *reader) Prefetch(_, _ int64) {}

func (r *reader) ReadAt(p []byte, off int64) (n int, err error) {
	var eof error // callers compare io.EOF, so it must not be wrapped
	err = r.do(Read, func(Effect) error {
		n, eof = bytes.NewReader(r.inode.bytes).ReadAt(p, off)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return n, eof
}

type writer struct {
	*handle
	reserves bool
	end      int
}

func (w *writer) Write(p []byte) (n int, err error) {
	err = w.do(Write, func(effect Effect) error {
		if w.end > len(w.inode.bytes) {
			return syscall.EIO // truncated under us
		}
		want := [...]int{NoEffect: 0, PartEffect: len(p) / 2, FullEffect: len(p)}[effect]
		size := w.end + want
		if w.reserves {
			size = roundUp(size, logStepBytes)
		}
		have := len(w.inode.bytes)
		size = have + w.fs.room(max(0, size-have))
		n = min(want, size-w.end)
		w.inode.write(p[:n], w.end, size)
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

func (w *writer) Sync() error {
	return w.do(Sync, func(effect Effect) error {
		switch effect {
		case FullEffect:
			w.inode.sync()
		case PartEffect:
			clear(w.inode.dirty)
		}
		return nil
	})
}

// Close releases the file even when it fails, as the operating system does.
func (w *writer) Close() error { return w.do(Close, func(Effect) error { return w.release() }) }

type lock struct{ *handle }

func (l lock) release() error {
	l.inode.owner.Unlock()
	return l.Close()
}

type closerFunc func() error

func (c closerFunc) Close() error { return c() }
