package vfs

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// residency has a bit for each page of a mapping that is believed to be in memory.
//
// A major fault blocks its thread without Go's scheduler knowing, so no more reads
// would be in flight than there are processors. Other pages are therefore fetched
// by a system call, during which the scheduler runs other goroutines. A wrong bit
// costs only time.
type residency []atomic.Uint64

const (
	wordPages = 64

	// One read in this many checks that its page has not been evicted.
	auditEvery = 512
)

func newResidency(size int) residency { return make(residency, size>>pageShift/wordPages+1) }

func (r residency) has(page uint) bool { return r[page/wordPages].Load()>>(page%wordPages)&1 != 0 }

// holds reports whether the bytes from start to end are believed resident.
func (r residency) holds(start, end int) bool {
	shift := pageShift % 64
	for page, last := uint(start)>>shift, uint(end-1)>>shift; page <= last; page++ {
		if !r.has(page) {
			return false
		}
	}
	return true
}

// load returns when data[start:end] is likely to be in memory.
func (r residency) load(data []byte, start, end int) {
	if !r.holds(start, end) || rand.Uint32()%auditEvery == 0 && r.forgetIfEvicted(data, start) {
		r.fetch(data, start, end)
	}
}

// forgetIfEvicted drops every belief if the one about the page at off is stale.
// So the more bits are wrong, the sooner they go.
func (r residency) forgetIfEvicted(data []byte, off int) bool {
	if inCore(data[pageStart(int64(off)):off+1]) != 0 {
		return false
	}
	for i := range r {
		r[i].Store(0)
	}
	return true
}

// fetch asks about a word's worth of pages at a time, so that a warm file costs
// few system calls, and reads only the pages that are both wanted and absent.
func (r residency) fetch(data []byte, start, end int) {
	wordBytes := wordPages << pageShift
	for start = int(pageStart(int64(start))); start < end; {
		word := start / wordBytes
		span := data[word*wordBytes:]
		span = span[:min(len(span), wordBytes)]
		stop := min(end, word*wordBytes+len(span))
		pages := (stop-1-start)>>pageShift + 1
		wanted := ^uint64(0) >> (wordPages - pages) << (start >> pageShift % wordPages)

		present := inCore(span)
		if wanted&^present != 0 {
			readIn(data[start:stop])
		}
		r[word].Store(present | wanted)
		start = stop
	}
}

var coldReaders atomic.Int32

// readIn returns when some pages have come from the disk.
func readIn(span []byte) {
	alone := coldReaders.Add(1) == 1
	defer coldReaders.Add(-1)
	advise(span, unix.MADV_WILLNEED) // one request, which does not wait, and is quicker than a fault's
	if !alone {
		// Let other goroutines start their reads. The scheduler would take about as long as
		// the disk to notice a blocked thread and replace it.
		runtime.Gosched()
	}
	advise(span, unix.MADV_POPULATE_READ) // refused before Linux 5.14
}

// inCore returns a bit for each page of span that is in memory. The span starts
// on a page and has at most wordPages.
func inCore(span []byte) (present uint64) {
	var pages [wordPages]byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE,
		uintptr(unsafe.Pointer(&span[0])), uintptr(len(span)), uintptr(unsafe.Pointer(&pages)))
	if errno != 0 {
		return 0
	}
	for i, page := range &pages {
		present |= uint64(page&1) << i
	}
	return present
}
