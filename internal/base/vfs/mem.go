package vfs

import (
	"io"
	"io/fs"
	"sync"

	"github.com/siftkv/sift/internal/base/vfs/tree"
)

// NewMem returns an empty file system in memory. A removed file stays readable
// through its open handles, and its memory is freed with the last of them.
func NewMem() FS { return &memFS{root: tree.NewDir[memFile]()} }

type memNode = tree.Node[memFile]

type memFS struct {
	mu   sync.Mutex
	root *memNode
}

// do runs one operation on the names.
func (m *memFS) do(op, path string, fn func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return tree.PathError(op, path, fn())
}

func (m *memFS) Create(path string) (File, error) { return m.CreateLog(path) }

func (m *memFS) CreateLog(path string) (Log, error) {
	node := &memNode{}
	if err := m.do("create", path, func() error { return m.root.Add(path, node) }); err != nil {
		return nil, err
	}
	return &memWriter{file: &node.Data}, nil
}

func (m *memFS) Map(path string) (Reader, error) { return m.Open(path) }

func (m *memFS) Open(path string) (r Reader, err error) {
	err = m.do("open", path, func() error {
		node, err := m.root.File(path)
		if err == nil {
			r = node.Data.reader()
		}
		return err
	})
	return r, err
}

func (m *memFS) List(dir string) (names []string, err error) {
	err = m.do("list", dir, func() error {
		node, err := m.root.Dir(dir)
		if err == nil {
			names = node.Names()
		}
		return err
	})
	return names, err
}

func (m *memFS) Mkdir(dir string) error {
	return m.do("mkdir", dir, func() error { return m.root.Add(dir, tree.NewDir[memFile]()) })
}

func (m *memFS) Remove(path string) error {
	return m.do("remove", path, func() error { return m.root.Remove(path) })
}

func (m *memFS) Rename(from, to string) error {
	return m.do("rename", from, func() error { return m.root.Rename(from, to) })
}

func (m *memFS) Link(from, to string) error {
	return m.do("link", from, func() error { return m.root.Link(from, to) })
}

func (m *memFS) SyncDir(dir string) error {
	return m.do("sync", dir, func() error {
		_, err := m.root.Dir(dir)
		return err
	})
}

func (m *memFS) Lock(path string) (lock io.Closer, err error) {
	err = m.do("lock", path, func() error {
		node, err := m.root.File(path)
		if err != nil {
			node = &memNode{}
			if err := m.root.Add(path, node); err != nil {
				return err
			}
		}
		if !node.Data.owner.TryLock() {
			return ErrLocked
		}
		lock = memLock(sync.OnceFunc(node.Data.owner.Unlock))
		return nil
	})
	return lock, err
}

type memLock func()

func (unlock memLock) Close() error {
	unlock()
	return nil
}

// Files grow by chunks, so that growth copies little and wastes little.
const memChunkBytes = 64 << 10

type memFile struct {
	owner sync.Mutex // held from FS.Lock to its Close

	mu     sync.Mutex
	chunks memChunks
}

func (f *memFile) reader() Reader {
	f.mu.Lock()
	defer f.mu.Unlock()
	chunks := f.chunks
	return &chunks
}

// memChunks is only ever appended to, so a copy of it can be read with no lock.
type memChunks struct {
	full [][]byte
	tail []byte
}

func (c *memChunks) append(p []byte) {
	for len(p) > 0 {
		if c.tail == nil && len(c.full) > 0 {
			c.tail = make([]byte, 0, memChunkBytes)
		}
		n := min(len(p), memChunkBytes-len(c.tail))
		c.tail, p = append(c.tail, p[:n]...), p[n:]
		if len(c.tail) == memChunkBytes {
			c.full, c.tail = append(c.full, c.tail), nil
		}
	}
}

func (c *memChunks) ReadAt(p []byte, off int64) (n int, err error) {
	if off < 0 {
		return 0, fs.ErrInvalid
	}
	for size := c.Size(); n < len(p); {
		at := off + int64(n)
		if at >= size {
			return n, io.EOF
		}
		chunk := c.tail
		if i := int(at / memChunkBytes); i < len(c.full) {
			chunk = c.full[i]
		}
		n += copy(p[n:], chunk[at%memChunkBytes:])
	}
	return n, nil
}

func (c *memChunks) Size() int64         { return int64(len(c.full))*memChunkBytes + int64(len(c.tail)) }
func (c *memChunks) Prefetch(_, _ int64) {}
func (c *memChunks) Close() error        { return nil }

type memWriter struct {
	file *memFile // nil once closed
}

func (w *memWriter) Append(p []byte) error {
	if w.file == nil {
		return fs.ErrClosed
	}
	w.file.mu.Lock()
	defer w.file.mu.Unlock()
	w.file.chunks.append(p)
	return nil
}

func (w *memWriter) Write(p []byte) (int, error) {
	if err := w.Append(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *memWriter) Sync() error { return nil }

func (w *memWriter) Close() error {
	w.file = nil
	return nil
}
