package vfs

import (
	"io"
	"io/fs"
	"os"
)

// mappedReader copies out of a read-only mapping.
type mappedReader struct {
	data []byte // nil once closed
	cold coldness
	dir  *osDir
	name string
}

// mapFile returns nil if f cannot or should not be mapped.
func (d *osDir) mapFile(name string, f *os.File, size int64) Reader {
	// Mappings count against the limit, and Go aborts when its heap then cannot grow.
	if addressSpaceIsLimited() {
		return nil
	}
	data := newMapping(size, func() ([]byte, error) { return mapForReading(f, int(size)) })
	if data == nil {
		return nil
	}
	m := &mappedReader{data: data, dir: d, name: name}
	m.cold.Store(newlyMapped)
	return m
}

func (m *mappedReader) Size() int64 { return int64(len(m.data)) }

func (m *mappedReader) ReadAt(p []byte, off int64) (int, error) {
	switch {
	case m.data == nil:
		return 0, m.dir.fail("read", m.name, fs.ErrClosed)
	case off < 0:
		return 0, m.dir.fail("read", m.name, fs.ErrInvalid)
	case len(p) == 0:
		return 0, nil
	case off >= m.Size():
		return 0, io.EOF
	}
	n := min(len(p), len(m.data)-int(off))
	if !m.cold.read(p[:n], m.data, int(off)) {
		return 0, m.fault()
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// fault reports a truncated file as a plain read would.
func (m *mappedReader) fault() error {
	if f, info, err := m.dir.open(m.name, os.O_RDONLY); err == nil {
		defer f.Close()
		if info.Size() < m.Size() {
			return io.EOF
		}
	}
	return m.dir.fail("read", m.name, errFault)
}

func (m *mappedReader) Prefetch(off, n int64) {
	if off >= 0 && off < m.Size() && n > 0 {
		m.cold.prefetch(m.data, off, off+min(n, m.Size()-off))
	}
}

// ColdFile is a Reader that guesses whether its bytes are in memory. If they are, a hint is a system
// call for nothing.
type ColdFile interface {
	Cold() bool
	// Hint is Prefetch for a file that seems cold, and tests that guess.
	Hint(off, n int64)
	// Fetch is Hint, and then waits for the bytes while other goroutines run.
	Fetch(off, n int64)
	// Warm spares reads their page faults, in a file that was just written.
	Warm()
}

func (m *mappedReader) Warm() { m.cold.warm(m.data) }

func (m *mappedReader) Cold() bool { return m.cold.Load() > 0 }

func (m *mappedReader) Hint(off, n int64) {
	if pages := m.coldPages(off, n); pages != nil {
		m.cold.hint(pages)
	}
}

func (m *mappedReader) Fetch(off, n int64) {
	if pages := m.coldPages(off, n); pages != nil {
		m.cold.fetch(pages)
	}
}

func (m *mappedReader) coldPages(off, n int64) []byte {
	if !m.Cold() || off < 0 || off >= m.Size() || n <= 0 {
		return nil
	}
	return m.data[pageStart(off) : off+min(n, m.Size()-off)]
}

func (m *mappedReader) Close() error {
	data := m.data
	m.data = nil
	return m.dir.fail("close", m.name, closeMapping(data))
}
