package vfs

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base/cpu"
)

// coldness guesses, from how long its reads take, whether a mapping's pages are in memory.
// It is the number of quick reads in a row that it would still take to count as warm.
//
// A major fault blocks its thread without Go's scheduler knowing, so no more reads would
// be in flight than there are processors. A cold file's pages are therefore fetched by
// system calls, during which the scheduler runs other goroutines. A wrong guess costs only
// time. Asking the kernel with mincore is no option: systemd's usual filter ends the process.
type coldness struct{ atomic.Int32 }

const (
	fullyCold = 32
	timeEvery = 16 // one read of a warm file in this many is timed

	slowCopy = 25 * time.Microsecond // plus a nanosecond a byte
	slowHint = 2 * time.Microsecond  // plus a nanosecond for 32 bytes

	// Faults fetch one page at a time, so a longer read is never left to them.
	maxFaultedBytes = 32 << 10
	// The kernel may cut a longer hint short.
	maxHintBytes = 256 << 10
)

var processStart = time.Now()

// uptime reads one clock, where time.Now reads two.
func uptime() time.Duration { return time.Since(processStart) }

// read copies data[off:] to all of p. It reports false after a fault.
func (c *coldness) read(p, data []byte, off int) bool {
	if c.Load() > 0 || len(p) > maxFaultedBytes {
		for at, end := int(pageStart(int64(off))), off+len(p); at < end; at += maxHintBytes {
			c.fetch(data[at:min(at+maxHintBytes, end)])
		}
	} else if rand.Uint32()%timeEvery != 0 {
		return copyMapped(p, data[off:])
	}
	began := uptime()
	ok := copyMapped(p, data[off:])
	if uptime()-began > slowCopy+time.Duration(len(p)) {
		c.Store(fullyCold)
	}
	return ok
}

// prefetch starts data[off:end] on its way from the disk, or from memory.
func (c *coldness) prefetch(data []byte, off, end int64) {
	switch {
	case end-off > cpu.MaxPrefetchBytes:
		startReading(data[pageStart(off):end])
	case c.Load() > 0:
		c.hint(data[pageStart(off):end])
	default:
		cpu.Prefetch(data[off:end])
	}
}

// hint starts to read some pages, and reports whether any seemed to need it. Sending a
// request to the disk takes far longer than the same call made again, which finds it sent.
func (c *coldness) hint(pages []byte) (absent bool) {
	began := uptime()
	startReading(pages)
	if took := uptime() - began; took > slowHint+time.Duration(len(pages)/32) {
		startReading(pages)
		if again := uptime() - began - took; took > again*3/2 {
			c.Store(fullyCold)
			return true
		}
	}
	if n := c.Load(); n > 0 {
		c.CompareAndSwap(n, n-1)
	}
	return false
}

var fetching atomic.Int32

// fetch returns when some pages are likely to be in memory.
func (c *coldness) fetch(pages []byte) {
	if !c.hint(pages) {
		return
	}
	defer fetching.Add(-1)
	if fetching.Add(1) > 1 {
		// Let other goroutines start their reads. The scheduler would take about as long as
		// the disk to notice a blocked thread and replace it.
		runtime.Gosched()
	}
	awaitPages(pages)
}
