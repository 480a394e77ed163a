package vfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
)

// NewMem returns a file system in memory, for one store. It has only its root directory, and
// no owners, locks or limit on space. A removed file's memory is freed with its last reader.
func NewMem() FS { return &memFS{files: map[string]*memFile{}} }

// memFS is both the file system and its directory.
type memFS struct {
	mu    sync.Mutex
	files map[string]*memFile
}

func isRoot(path string) bool { return filepath.Clean(path) == filepath.Dir(filepath.Clean(path)) }

func (m *memFS) OpenDir(path string) (Dir, error) {
	if !isRoot(path) {
		return nil, pathError("open", path, fs.ErrNotExist)
	}
	return m, nil
}

func (m *memFS) Mkdir(path string, _ fs.FileMode) error {
	if isRoot(path) {
		return pathError("mkdir", path, fs.ErrExist)
	}
	return pathError("mkdir", path, errors.ErrUnsupported)
}

func (m *memFS) RemoveDir(path string) error   { return pathError("remove", path, errors.ErrUnsupported) }
func (m *memFS) Link(_ Dir, name string) error { return m.fail("link", name, errors.ErrUnsupported) }

func (m *memFS) Path() string                         { return string(filepath.Separator) }
func (m *memFS) Close() error                         { return nil }
func (m *memFS) Sync() error                          { return nil }
func (m *memFS) FreeBytes() (int64, error)            { return UnlimitedBytes, nil }
func (m *memFS) Lock(Access) error                    { return nil }
func (m *memFS) LockShared() error                    { return nil }
func (m *memFS) Access(string) (Access, error)        { return Access{}, nil }
func (m *memFS) SetAccess(Access) error               { return nil }
func (m *memFS) Allocate(string, int64, Access) error { return nil }
func (m *memFS) Rewrite(string) error                 { return nil }

func (m *memFS) fail(op, name string, err error) error { return pathError(op, m.Path()+name, err) }

func (m *memFS) find(name string) *memFile {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.files[name]
}

func (m *memFS) List() ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.files)), nil
}

func (m *memFS) CreateLog(name string, a Access) (File, error) { return m.Create(name, a) }

func (m *memFS) Create(name string, _ Access) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.files[name] != nil {
		return nil, m.fail("create", name, fs.ErrExist)
	}
	m.files[name] = &memFile{dir: m}
	return m.files[name], nil
}

func (m *memFS) Open(name string) (Reader, error) {
	opened, err := m.Map(name)
	if f := m.find(name); f != nil && err == nil {
		return growingReader{opened, f}, nil
	}
	return opened, err
}

// growingReader also reads what is written after it was opened.
type growingReader struct {
	Reader
	file *memFile
}

func (r growingReader) ReadAt(p []byte, off int64) (int, error) {
	r.file.mu.Lock()
	chunks := r.file.chunks
	r.file.mu.Unlock()
	return chunks.ReadAt(p, off)
}

func (m *memFS) Map(name string) (Reader, error) {
	f := m.find(name)
	if f == nil {
		return nil, m.fail("open", name, fs.ErrNotExist)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return new(f.chunks), nil
}

func (m *memFS) Remove(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.files[name] == nil {
		return m.fail("remove", name, fs.ErrNotExist)
	}
	delete(m.files, name)
	return nil
}

func (m *memFS) Rename(from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.files[to] != nil:
		return m.fail("rename", to, fs.ErrExist)
	case m.files[from] == nil:
		return m.fail("rename", from, fs.ErrNotExist)
	}
	m.files[to] = m.files[from]
	delete(m.files, from)
	return nil
}

type memFile struct {
	dir *memFS

	mu     sync.Mutex
	chunks memChunks
	closed bool
}

func (f *memFile) Append(p []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.chunks.append(p)
	return nil
}

func (f *memFile) Write(p []byte) (int, error) {
	if err := f.Append(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *memFile) Truncate(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if size < 0 || size > f.chunks.Size() {
		return fs.ErrInvalid
	}
	f.chunks.truncate(size)
	return nil
}

func (f *memFile) Named(name string) error {
	if f.dir.find(name) != f {
		return f.dir.fail("stat", name, ErrGone)
	}
	return nil
}

func (f *memFile) Sync() error       { return nil }
func (f *memFile) SyncBeside() error { return nil }

func (f *memFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	return nil
}

// Files grow by chunks, so that growth copies little and leaves little unused.
const memChunkBytes = 64 << 10

// memChunks never changes a byte that it holds, so a copy of it can be read with no lock.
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

// truncate clips what it keeps, so that later appends go to new memory.
func (c *memChunks) truncate(size int64) {
	if i := int(size / memChunkBytes); i < len(c.full) {
		c.full, c.tail = slices.Clip(c.full[:i]), c.full[i]
	}
	c.tail = slices.Clip(c.tail[:size%memChunkBytes])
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
