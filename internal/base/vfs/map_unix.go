//go:build unix

package vfs

import (
	"io"
	"io/fs"
	"math/bits"
	"os"

	"golang.org/x/sys/unix"

	"github.com/siftkv/sift/internal/base/cpu"
)

var pageShift = uint(bits.TrailingZeros(uint(os.Getpagesize())))

func pageStart(off int64) int64 { return off >> pageShift << pageShift }

// mmap maps n bytes of f at off, or returns nil.
func mmap(f *os.File, off, n int64, prot int) []byte {
	if !admitMapping(n) {
		return nil
	}
	data, err := unix.Mmap(int(f.Fd()), off, int(n), prot, unix.MAP_SHARED)
	if err != nil {
		releaseMapping(n)
		return nil
	}
	return data
}

func munmap(data []byte) error {
	if data == nil {
		return nil
	}
	releaseMapping(int64(len(data)))
	return os.NewSyscallError("munmap", unix.Munmap(data))
}

// advise gives the kernel a hint. One that is refused costs only time: a real
// failure shows when the bytes are touched.
func advise(data []byte, advice int) { _ = unix.Madvise(data, advice) }

// mappedReader copies out of a read-only mapping.
type mappedReader struct {
	data     []byte // nil once closed
	resident residency
	path     string
}

// mapIfPossible trades r's descriptor for a mapping, or else returns r.
func mapIfPossible(r *osReader) Reader {
	data := mmap(r.File, 0, r.size, unix.PROT_READ)
	if data == nil {
		return r
	}
	_ = r.Close() // nothing was written, and the mapping keeps the file
	advise(data, unix.MADV_RANDOM)
	return &mappedReader{data: data, resident: newResidency(len(data)), path: r.Name()}
}

func (m *mappedReader) Size() int64 { return int64(len(m.data)) }

func (m *mappedReader) ReadAt(p []byte, off int64) (int, error) {
	if off < 0 || off >= m.Size() || len(p) == 0 {
		return 0, m.emptyRead(p, off)
	}
	start := int(off)
	n := min(len(p), len(m.data)-start)
	m.resident.load(m.data, start, start+n)
	if !copyMapped(p, m.data[start:]) {
		return 0, m.fault()
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// fault reports a truncated file as a plain read would.
func (m *mappedReader) fault() error {
	if info, err := os.Stat(m.path); err == nil && info.Size() < m.Size() {
		return io.EOF
	}
	return &fs.PathError{Op: "read", Path: m.path, Err: errFault}
}

// emptyRead says why a read has nothing to copy.
func (m *mappedReader) emptyRead(p []byte, off int64) error {
	switch {
	case m.data == nil:
		return &fs.PathError{Op: "read", Path: m.path, Err: fs.ErrClosed}
	case off < 0:
		return &fs.PathError{Op: "read", Path: m.path, Err: fs.ErrInvalid}
	case len(p) > 0:
		return io.EOF
	}
	return nil
}

func (m *mappedReader) Prefetch(off, n int64) {
	if off < 0 || off >= m.Size() || n <= 0 {
		return
	}
	start, end := int(pageStart(off)), int(off+min(n, m.Size()-off))
	if !m.resident.holds(start, end) {
		advise(m.data[start:end], unix.MADV_WILLNEED)
	} else if n <= cpu.MaxPrefetchBytes {
		cpu.Prefetch(m.data[off:end])
	}
}

func (m *mappedReader) Close() error {
	data := m.data
	m.data = nil
	return munmap(data)
}
