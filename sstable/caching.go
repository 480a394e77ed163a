package sstable

import (
	"math/rand/v2"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
)

const (
	// maxHotRecordBytes is the largest record that is cached by itself.
	maxHotRecordBytes = 16 << 10
	// These bound how long a read may wait while hot records are copied, or a segment is read.
	maxHotSetBytes        = 4 << 20
	maxCachedSegmentBytes = 64 << 20
	// Hot records that have no room to grow are dropped as stale once they have kept out this many
	// times their number.
	staleRatio = 8
	// A segment is cached once it has missed once for every so many of its blocks, by when the
	// misses have cost a fair part of reading it whole.
	blocksPerMiss = 16
	// A cached segment's hot keys never miss, so nothing knows them. Once it is evicted, one in so
	// many of its records may be cached on a first miss.
	readmittedShare = 8
	// One miss in so many counts towards a segment's popularity, since counting costs a cache miss.
	popularitySample = 8
)

func (r *Reader) cachesData(b *Buffers) bool { return b.cached() && r.cache != nil && !r.cache.NoData }

// keepHot caches the record that a point read has found, if its key has missed lately too or
// its segment has been evicted. It reports whether the record is then cached.
func (r *Reader) keepHot(s *segment, q *Query) bool {
	size := 1 + base.MaxRecordHeaderBytes + len(q.Key) + len(q.Record.Value)
	readmitted := s.readmissions.Load() > 0
	if size > maxHotRecordBytes || !readmitted && !r.cache.MissedLately(uint64(q.Hash)) || !s.filling.TryLock() {
		return false
	}
	defer s.filling.Unlock()
	if readmitted {
		s.readmissions.Add(-1)
	}
	hot := s.hot.Load()
	if s.all.Load() != nil || hot != nil && hot.get(q.Key, q.Hash, new(base.Record)) {
		return true // Another goroutine was first.
	}
	if hot == nil {
		hot = new(recordSet)
	}
	if !hot.add(&q.Record) {
		grownBytes := 2 * (hot.usedBytes + size)
		if grownBytes > maxHotSetBytes || !s.hot.Admits(r.cache, cache.HotRecords, int64(grownBytes-len(hot.entries)), 1) {
			if hot.refused++; hot.count > 0 && hot.refused > staleRatio*hot.count {
				s.hot.Drop(r.cache)
			}
			return false
		}
		hot = hot.grown(2*(hot.count+1), grownBytes)
		hot.add(&q.Record)
		s.hot.Put(r.cache, cache.HotRecords, hot, hot.bytes())
	}
	r.cache.Admitted.Add(1)
	return true
}

// noteMiss counts a point read or a seek that had to read a segment from the file. Such misses
// cache one segment at a time, so that the other processors stay free for reads.
func (r *Reader) noteMiss(s *segment, x *index) {
	// Reads that are spread over a much larger store would fill memory, and gain little by it.
	worthwhile := r.cache.CouldHoldFiles(r.growth()/2) ||
		rand.Uint32()%popularitySample == 0 && s.popularity.Miss(r.cache, int64(x.dataBytes))
	if worthwhile && r.admits(s, 2+x.blocks()/blocksPerMiss) && r.cache.Workers.Load() == 0 {
		r.startCaching(s)
	}
}

// growth returns how many times larger the table is in the cache than on disk.
func (r *Reader) growth() float64 {
	return float64(r.loaded.Load().cachedBytes) / float64(r.file.Size())
}

// noteScan is noteMiss for a segment that a long walk is nearing. Caching slows the walk, so it
// is worth it only if all open tables would about fit.
func (r *Reader) noteScan(s *segment) {
	if s.all.Load() == nil && r.cache.CouldHoldFiles(r.growth()) && r.admits(s, 0) {
		r.startCaching(s)
	}
}

// admits counts a miss, and reports whether to cache a whole segment.
func (r *Reader) admits(s *segment, minMisses int) bool {
	return s.entryBytes > 0 && s.entryBytes <= maxCachedSegmentBytes && s.keys <= s.entryBytes && !s.unreadable.Load() &&
		s.all.Admits(r.cache, cache.Segments, s.cachedBytes(), minMisses)
}

// cachedBytes is about the size of the whole segment's recordSet. A block takes 4 bytes there,
// and 12 in the index.
func (s *segment) cachedBytes() int64 {
	return int64(s.entryBytes) + 4*int64(slotsFor(int(s.keys))) + int64(s.indexSize)/3
}

// startCaching reads a whole segment into the cache, in the background. It leaves an error
// for a read to meet.
func (r *Reader) startCaching(s *segment) {
	if !s.filling.TryLock() {
		return
	}
	if s.all.Load() != nil {
		s.filling.Unlock()
		return
	}
	s.all.Put(r.cache, cache.Segments, nil, s.cachedBytes())
	r.cache.Workers.Add(1)
	r.workers.Go(func() {
		defer r.cache.Workers.Add(-1)
		defer s.filling.Unlock()
		all := r.readSegment(s)
		if all == nil {
			s.unreadable.Store(true)
			s.all.Drop(r.cache)
			return
		}
		s.all.Put(r.cache, cache.Segments, all, s.cachedBytes())
		s.hot.Drop(r.cache)
		s.readmissions.Store(int32(s.keys / readmittedShare))
		r.cache.Admitted.Add(int64(len(all.blocks) - 1))
	})
}

// awaitCaching returns once what startCaching began is done.
func (s *segment) awaitCaching() {
	s.filling.Lock()
	defer s.filling.Unlock()
}

// readSegment returns nil on an error.
func (r *Reader) readSegment(s *segment) *recordSet {
	j := jobs.Get().(*job)
	defer j.recycle()
	x, err := r.index(s, &j.Buffers)
	if err != nil {
		return nil
	}
	r.file.Prefetch(s.dataOffset, int64(x.dataBytes))
	all := newRecordSet(int(s.keys), int(s.entryBytes))
	all.blocks = make([]uint32, 1, x.blocks()+1)
	for block := range x.blocks() {
		if _, _, err := j.walk(r, x, block); err != nil {
			return nil
		}
		for i := range j.records {
			if !all.add(&j.records[i]) {
				return nil
			}
		}
		all.blocks = append(all.blocks, uint32(all.usedBytes))
	}
	return all
}
