package sstable

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/siftkv/sift/internal/base"
)

// job is a stretch that another goroutine loads.
type job struct {
	stretch
	table      *Reader
	from       place
	at         extent
	dictionary []byte
	borrowed   int64         // bytes, from the table's cache
	loaded     []base.Record // nil after an error
	unwanted   atomic.Bool
	done       sync.WaitGroup
	run        func() // bound once, so that starting a job allocates nothing
}

var jobs = sync.Pool{New: func() any {
	j := new(job)
	j.run = func() {
		if !j.unwanted.Load() {
			j.loaded, _ = j.load(j.table, j.at, j.dictionary)
		}
		j.done.Done()
	}
	return j
}}

func (j *job) release() {
	if j.done.Wait(); j.table != nil {
		j.table.cache.Repay(j.borrowed)
	}
	j.table, j.loaded, j.limited = nil, nil, false
	if j.size() <= maxKeptBytes {
		jobs.Put(j)
	}
}

// pipeline loads the stretches that a long scan will want next, on other processors. A scan that
// has to wait for one leaves its own processor to the next.
type pipeline struct {
	queue        [12]*job // in the scan's order
	pending      int
	pendingBytes int64
	current      *job // whose records the scan is reading
}

func (p *pipeline) full() bool { return p.pending == len(p.queue) }

// start reports false if the store cannot spare the memory. The job fails if its blocks expand
// to over twice what is expected.
func (p *pipeline) start(table *Reader, from place, at extent, blocks int, expansion float64, dictionary []byte) bool {
	expected := int64(float64(at.size) * expansion)
	// Large values that did not compress are read where they lie, and need no allowance.
	allowance := min(2*expected, maxExpandedBytes+16*(expected-at.size)) + int64(blocks*len(dictionary))
	bytes := at.size + allowance + int64(blocks)*maxBlockRecords*int64(unsafe.Sizeof(base.Record{}))
	if !table.cache.Borrow(bytes) {
		return false
	}
	j := jobs.Get().(*job)
	if j.size() > 2*max(bytes, maxExpandedBytes) {
		j.stretch = stretch{}
	}
	j.limited, j.allowance = true, allowance
	j.table, j.from, j.at, j.borrowed, j.dictionary = table, from, at, bytes, append(j.dictionary[:0], dictionary...)
	j.unwanted.Store(false)
	j.done.Add(1)
	p.queue[p.pending] = j
	p.pending, p.pendingBytes = p.pending+1, p.pendingBytes+at.size
	go j.run()
	return true
}

// take waits for the oldest stretch. Its records, which are none if it failed, are valid until finish.
func (p *pipeline) take() ([]base.Record, place) {
	j := p.queue[0]
	p.pending = copy(p.queue[:], p.queue[1:p.pending])
	p.queue[p.pending], p.current, p.pendingBytes = nil, j, p.pendingBytes-j.at.size
	j.done.Wait()
	return j.loaded, j.from
}

func (p *pipeline) finish() {
	if p.current != nil {
		p.current.release()
		p.current = nil
	}
}

// drain forgets the stretches not yet taken, once no goroutine is using the table.
func (p *pipeline) drain() {
	pending := p.queue[:p.pending]
	for _, j := range pending {
		j.unwanted.Store(true)
	}
	for _, j := range pending {
		j.release()
	}
	clear(pending)
	p.pending, p.pendingBytes = 0, 0
}
