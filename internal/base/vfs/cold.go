package vfs

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base/cpu"
)

// coldness guesses, from how long its reads take, whether a mapping's pages are in memory.
// Each read counts it down towards zero, which is warm, and one that proves slow resets it.
//
// A major fault blocks its thread without Go's scheduler knowing, so no more reads would
// be in flight than there are processors. A cold file's pages are therefore fetched by
// system calls, during which the scheduler runs other goroutines. A wrong guess costs only
// time. Asking the kernel with mincore is no option: systemd's usual filter ends the process.
type coldness struct{ atomic.Int32 }

const (
	// A batch of reads that were all prefetched in time must not be enough to make a file warm.
	fullyCold = 256
	// A new file's first reads find out.
	newlyMapped = 16
	// One read of a warm file in this many is timed, and one slow hint of a cold file is checked.
	sampleEvery = 16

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
	} else if rand.Uint32()%sampleEvery != 0 {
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

// hint starts to read some pages, and reports whether any seemed to need it.
func (c *coldness) hint(pages []byte) (absent bool) {
	began, cold := uptime(), c.Load()
	startReading(pages)
	took := uptime() - began
	absent = took > slowHint+time.Duration(len(pages)/32)
	if absent && cold <= fullyCold-sampleEvery {
		// On some systems every hint is slow. One that went to the disk is quicker when repeated.
		startReading(pages)
		if again := uptime() - began - took; took > again*3/2 {
			c.Store(fullyCold)
			return true
		}
		absent = false
	}
	if cold > 0 {
		c.CompareAndSwap(cold, cold-1)
	}
	return absent
}

var fetching atomic.Int32

// fetch returns when some pages are likely to be in memory.
func (c *coldness) fetch(pages []byte) {
	alone := fetching.Add(1) == 1
	defer fetching.Add(-1)
	if !c.hint(pages) {
		return
	}
	if !alone {
		// Let other goroutines start their reads. The scheduler would take about as long as
		// the disk to notice a blocked thread and replace it.
		runtime.Gosched()
	}
	awaitPages(pages)
}

// warm maps in all the pages, but gives up if they seem to be coming from the disk.
func (c *coldness) warm(data []byte) {
	const slowStep = 2 * time.Millisecond
	for pages := range slices.Chunk(data, maxHintBytes) {
		began := uptime()
		if awaitPages(pages); uptime()-began > slowStep {
			return
		}
	}
	c.Store(0)
}
