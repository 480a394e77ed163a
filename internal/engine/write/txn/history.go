package txn

import (
	"bytes"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
)

// history keeps the keys of recent commits, while any transaction is open.
type history struct {
	open     atomic.Int64
	maxBytes int64

	mu        sync.Mutex
	commits   []written // in order
	bytes     int64
	forgotten base.Commit // the last that was dropped for room
}

// written is a batch without its values.
type written struct {
	commit base.Commit
	keys   []byte
}

func (w written) bytes() int64 { return int64(cap(w.keys)) + 32 }

// begin must come before the transaction's snapshot: a commit that is not recorded was
// applied before it, and so is in the snapshot.
func (h *history) begin() { h.open.Add(1) }

func (h *history) end() {
	if h.open.Add(-1) > 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open.Load() == 0 {
		h.commits, h.bytes = nil, 0
	}
}

func (h *history) record(commit base.Commit, data []byte) {
	w := written{commit: commit}
	for r := (batch.Reader{Rest: data}); r.Next() && w.bytes() <= h.maxBytes; {
		if r.Record.Kind != base.KindRangeDelete {
			r.Record = base.Record{Kind: base.KindTombstone, Key: r.Record.Key}
		}
		w.keys = r.Record.Append(slices.Grow(w.keys, len(r.Record.Key)+3), 0)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.commits, h.bytes = append(h.commits, w), h.bytes+w.bytes()
	for h.bytes > h.maxBytes {
		h.forgotten, h.bytes = h.commits[0].commit, h.bytes-h.commits[0].bytes()
		h.commits[0] = written{}
		h.commits = h.commits[1:]
	}
}

// touches reports whether a commit after the given one may have written what was read.
func (h *history) touches(after base.Commit, reads *readSet) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.forgotten > after {
		return true
	}
	first := sort.Search(len(h.commits), func(i int) bool { return h.commits[i].commit > after })
	return slices.ContainsFunc(h.commits[first:], func(w written) bool { return reads.touchedBy(w.keys) })
}

// readSet is what a transaction's results depended on.
type readSet struct {
	keys   [][]byte
	ranges base.Ranges
	memory []byte // of keys
}

func (s *readSet) addKey(key []byte) {
	s.memory = append(s.memory, key...)
	s.keys = append(s.keys, s.memory[len(s.memory)-len(key):])
}

// seal prepares the set for touchedBy.
func (s *readSet) seal() {
	slices.SortFunc(s.keys, bytes.Compare)
	s.ranges = base.Union(s.ranges)
}

func (s *readSet) empty() bool { return len(s.keys) == 0 && len(s.ranges) == 0 }

func (s *readSet) touchedBy(data []byte) bool {
	for r := (batch.Reader{Rest: data}); r.Next(); {
		i, touched := slices.BinarySearchFunc(s.keys, r.Record.Key, bytes.Compare)
		if r.Record.Kind == base.KindRangeDelete {
			deleted := r.Record.Range()
			touched = i < len(s.keys) && deleted.EndsAfter(s.keys[i]) || len(s.ranges.Overlapping(deleted)) > 0
		} else if !touched {
			_, touched = s.ranges.Find(r.Record.Key)
		}
		if touched {
			return true
		}
	}
	return false
}
