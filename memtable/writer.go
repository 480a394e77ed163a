package memtable

import (
	"sync/atomic"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

const (
	// indexBytesPerKey is an item's share of a page and of the B-tree, at the usual fill.
	indexBytesPerKey = 32
	// bytesPerRangeDelete is the same for the tree of deleted ranges.
	bytesPerRangeDelete = 96
)

// writer is the part of a memtable that its clones lack.
type writer struct {
	capacityBytes int64
	keys          int     // added to the filter
	staged        []entry // of the batch being applied
	pace          pace
	backlog       *backlog // nil while writes go straight into the index

	_           [64]byte // readers store to the next line
	clone       atomic.Pointer[Memtable]
	readWindows atomic.Int32 // for which a read has asked that there be no backlog
	helping     atomic.Bool  // a goroutine has been started to index the backlog
	helperBegun atomic.Bool

	_     [64]byte
	index index
}

// Older tells whether the data older than a memtable may hold a key. It does no I/O.
type Older interface {
	MayHold(key []byte, h filter.Hash) bool
}

// Prefetch starts loading the word of the filter that Apply will set for a valid batch's first
// key. The misses of its other keys overlap each other.
func (m *Memtable) Prefetch(batch []byte) {
	var r base.Record
	if f := m.filter.Load(); f != nil && r.Parse(batch) > 0 {
		f.prefetch(filter.Sum(r.Key))
	}
}

// Apply applies a valid batch, which readers see all or none of. If older is not nil,
// a delete that would hide nothing leaves no tombstone.
func (m *Memtable) Apply(commit base.Commit, batch []byte, older Older) {
	m.apply(commit, batch, older, false)
}

// Take is Apply for a batch whose memory the memtable may keep.
func (m *Memtable) Take(commit base.Commit, batch []byte, older Older) {
	m.apply(commit, batch, older, true)
}

func (m *Memtable) apply(commit base.Commit, batch []byte, older Older, keep bool) {
	w, locked := m.writer, false
	indexStaged := func() {
		if !locked {
			cpu.Lock(&w.index.mu)
			w.endBacklog()
			locked = true
		}
		m.filterStaged()
		w.index.add(w.staged)
		w.staged = w.staged[:0]
	}
	size := int64(len(batch))
	m.batchBytes.Add(size)
	var r base.Record
	for ; len(batch) > 0; size += indexBytesPerKey {
		n := r.Parse(batch)
		var at address
		if keep {
			at = m.arena.keep(batch, n)
		} else {
			at = m.arena.add(batch[:n])
		}
		if batch = batch[n:]; r.Kind == base.KindRangeDelete {
			indexStaged()
			m.arena.read(at, &r)
			m.deleteRange(r.Range())
			size += bytesPerRangeDelete
			continue
		}
		if r.Large {
			m.largeBytes.Add(r.Handle().StoredBytes)
		}
		h := filter.Sum(r.Key)
		if r.Kind == base.KindTombstone && older != nil && !older.MayHold(r.Key, h) {
			at |= erasure
		} else if f := m.filter.Load(); f != nil && len(w.staged) > 0 {
			f.prefetch(h)
		}
		if w.staged = append(w.staged, entry{h, at, commit}); len(w.staged) > maxDeferredBatch {
			indexStaged()
		}
	}
	m.bytes.Add(size)
	if !locked && len(w.staged) > 0 && w.mayDefer() {
		m.filterStaged()
		w.deferStaged()
		return
	}
	indexStaged()
	w.index.next.commit = commit
	w.index.publish()
	w.index.mu.Unlock()
}

func (m *Memtable) filterStaged() {
	w, f := m.writer, m.filter.Load()
	for _, e := range w.staged {
		if e.at.erases() {
			continue
		}
		if w.keys++; f == nil || f.outgrownBy(w.keys) {
			f = f.grown(w.capacityBytes)
			m.filter.Store(f)
		}
		f.add(e.hash)
	}
}
