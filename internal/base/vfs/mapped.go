package vfs

import (
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base/cpu"
)

// A major fault blocks its thread without Go's scheduler knowing, so no more reads would
// be in flight than there are processors. A file whose reads have lately been slow is
// therefore "cold", and its pages are fetched by system calls, during which the scheduler
// runs other goroutines. A wrong guess costs only time.
const (
	timeEvery = 8                     // one read of a warm file in this many is timed
	slowRead  = 25 * time.Microsecond // plus a nanosecond a byte
	coldReads = 32                    // a file is warm again after this many quick reads in a row

	// A longer Prefetch is worth a system call even if the file seems warm.
	maxSmallPrefetchBytes = 64 << 10
)

// mappedReader copies out of a read-only mapping.
type mappedReader struct {
	data []byte       // nil once closed
	cold atomic.Int32 // how many more quick reads make the file warm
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
	m.cold.Store(coldReads)
	return m
}

func (m *mappedReader) Size() int64 { return int64(len(m.data)) }

func (m *mappedReader) ReadAt(p []byte, off int64) (int, error) {
	if off < 0 || off >= m.Size() || len(p) == 0 {
		return 0, m.emptyRead(p, off)
	}
	start := int(off)
	n := min(len(p), len(m.data)-start)
	var ok bool
	if m.cold.Load() > 0 || rand.Uint32()%timeEvery == 0 {
		ok = m.timedCopy(p[:n], start)
	} else {
		ok = copyMapped(p, m.data[start:])
	}
	if !ok {
		return 0, m.fault()
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

var processStart = time.Now()

// uptime reads one clock, where time.Now reads two.
func uptime() time.Duration { return time.Since(processStart) }

func (m *mappedReader) timedCopy(p []byte, off int) bool {
	began, cold := uptime(), m.cold.Load()
	if cold > 0 {
		began += fetch(m.data[pageStart(int64(off)) : off+len(p)])
	}
	ok := copyMapped(p, m.data[off:])
	if uptime()-began > slowRead+time.Duration(len(p)) {
		m.cold.Store(coldReads)
	} else if cold > 0 {
		m.cold.CompareAndSwap(cold, cold-1)
	}
	return ok
}

var fetching atomic.Int32

// fetch waits for some pages to come from the disk. It returns how long it gave way to other goroutines.
func fetch(pages []byte) (yielded time.Duration) {
	alone := fetching.Add(1) == 1
	defer fetching.Add(-1)
	startReading(pages) // one request, which does not wait, and is quicker than a fault's
	if !alone {
		// Let other goroutines start their reads. The scheduler would take about as long as
		// the disk to notice a blocked thread and replace it.
		began := uptime()
		runtime.Gosched()
		yielded = uptime() - began
	}
	awaitPages(pages)
	return yielded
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

// emptyRead says why a read has nothing to copy.
func (m *mappedReader) emptyRead(p []byte, off int64) error {
	switch {
	case m.data == nil:
		return m.dir.fail("read", m.name, fs.ErrClosed)
	case off < 0:
		return m.dir.fail("read", m.name, fs.ErrInvalid)
	case len(p) > 0:
		return io.EOF
	}
	return nil
}

func (m *mappedReader) Prefetch(off, n int64) {
	if off < 0 || off >= m.Size() || n <= 0 {
		return
	}
	end := off + min(n, m.Size()-off)
	if n > maxSmallPrefetchBytes || m.cold.Load() > 0 {
		startReading(m.data[pageStart(off):end])
	} else if n <= cpu.MaxPrefetchBytes {
		cpu.Prefetch(m.data[off:end])
	}
}

func (m *mappedReader) Close() error {
	data := m.data
	m.data = nil
	return m.dir.fail("close", m.name, closeMapping(data))
}
