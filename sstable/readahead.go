package sstable

import (
	"slices"
	"sync"
)

// A walk that has come far is likely to go on, so how it reads changes with the bytes scanned.
const (
	// From here on, the operating system is asked to read ahead.
	shortScanBytes    = 128 << 10
	maxReadAheadBytes = 2 << 20
	// From here on, other goroutines read and decode the blocks to come.
	longScanBytes = 256 << 10

	partBytes        = 128 << 10 // decompressed
	maxJobs          = 6
	maxSegmentsAhead = 2
)

// part is one of the equal shares into which a long walk cuts a segment's blocks. Its numbers
// are negative in a backward walk, so that they always grow.
type part struct{ segment, share int }

func (p part) before(q part) bool {
	return p.segment < q.segment || p.segment == q.segment && p.share < q.share
}

func (s *segment) parts() int { return int(max(min(s.entryBytes/partBytes, s.keys), 1)) }

// job reads a part on another goroutine. If it meets an error or uses up its memory, the walk
// reads the part itself, and so yields every record before a fault.
type job struct {
	part
	Buffers
	at        extent
	count     int // of blocks
	ok, hit   bool
	loanBytes int64
	done      sync.WaitGroup
}

var jobs = sync.Pool{New: func() any { return new(job) }}

func (j *job) run(r *Reader, s *segment, share int) bool {
	x, err := r.index(s, &j.Buffers)
	if err != nil {
		return false
	}
	start := func(share int) int {
		return int((int64(share)*int64(x.blocks()) + int64(s.parts()-1)) / int64(s.parts()))
	}
	first, last := start(share), start(share+1)-1
	if first > last {
		return false
	}
	j.at, j.count = x.extent(first, last), last+1-first
	roomBytes := j.loanBytes - int64(j.count)*maxBlockRecords*recordBytes
	s.awaitCaching()
	all := s.all.Load()
	if j.hit = all != nil; j.hit {
		return int64(all.blocks[last+1]-all.blocks[first]) <= roomBytes && j.copyCached(all, first, j.count)
	}
	if j.limitBytes = roomBytes - j.at.size; j.limitBytes <= 0 {
		return false
	}
	r.file.Prefetch(j.at.offset, j.at.size)
	return j.load(r, j.at, j.count, x.dictionary) == nil
}

func (j *job) recycle() {
	if j.limitBytes = 0; j.size() <= maxKeptBytes {
		jobs.Put(j)
	}
}

// readAhead keeps other goroutines ahead of a long walk. If the next block starts a part that
// one of them has read, it returns that job.
func (it *Iter) readAhead(s *segment) *job {
	share := int(int64(it.block) * int64(s.parts()) / int64(it.index.blocks()))
	here := part{it.segment * it.step(), share * it.step()}
	if here == it.current {
		return nil
	}
	it.current = here
	for len(it.jobs) > 0 && it.jobs[0].before(here) {
		it.endJob()
	}
	it.startJobs()
	if len(it.jobs) > 0 && it.jobs[0].part == here {
		if it.jobs[0].done.Wait(); it.jobs[0].ok {
			return it.jobs[0]
		}
	}
	return nil
}

// startJobs starts on the parts to come.
func (it *Iter) startJobs() {
	r, step := it.table, it.step()
	last := min(it.current.segment+maxSegmentsAhead, it.farthest(&it.directory.fences)*step)
	for segment := max(it.current.segment, it.planned.segment); segment <= last; segment++ {
		s := &it.directory.segments[segment*step]
		if segment > it.planned.segment {
			it.planned = part{segment, min(0, (s.parts()-1)*step)}
			if r.cachesData(&it.Buffers) {
				r.noteScan(s)
			}
		}
		if !it.current.before(it.planned) {
			it.planned.share = it.current.share + 1
		}
		for ; it.planned.share <= max(0, (s.parts()-1)*step); it.planned.share++ {
			if !it.startJob(s) {
				return
			}
		}
	}
}

// startJob starts on the planned part, unless the walk is far enough ahead or there is no memory.
func (it *Iter) startJob(s *segment) bool {
	r, share, expectedBytes := it.table, it.planned.share*it.step(), int64(s.entryBytes)/int64(s.parts())
	// The loan holds the blocks as stored, as decompressed with their dictionaries, and as records.
	loanBytes := 3*max(expectedBytes, partBytes) + 2*int64(s.keys)/int64(s.parts())*recordBytes + 3*partBytes
	// A walk may end at any time, so it stays ahead by less than it has read.
	if len(it.jobs) == maxJobs || int64(len(it.jobs)+1)*expectedBytes > it.scanned || !r.cache.Borrow(loanBytes) {
		return false
	}
	j := jobs.Get().(*job)
	if j.size() > loanBytes {
		j.chunk = chunk{}
	}
	j.part, j.loanBytes = it.planned, loanBytes
	j.done.Go(func() { j.ok = j.run(r, s, share) })
	it.jobs = append(it.jobs, j)
	return true
}

// Abandon ends a walk that nobody will go on with. It reuses no memory, since the last records
// may still be in use.
func (it *Iter) Abandon() {
	for _, j := range it.jobs {
		j.done.Wait()
		it.table.cache.Repay(j.loanBytes)
	}
}

// endJob forgets the oldest job, once it no longer uses the table.
func (it *Iter) endJob() {
	j := it.jobs[0]
	it.jobs = slices.Delete(it.jobs, 0, 1)
	j.done.Wait()
	it.table.cache.Repay(j.loanBytes)
	j.recycle()
}
