package write

import (
	"bytes"
	"cmp"
	"slices"
	"sync"

	"github.com/google/btree"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/cpu"
	"github.com/siftkv/sift/memtable"
)

// layer is copies of consecutive writes. Only Recent adds to it, and only readers index it.
type layer struct {
	after   Place
	batches [][]byte
	bytes   int

	mu      sync.Mutex
	indexed int // batches
	keys    *btree.BTreeG[*version]
	deletes []*version // of ranges, oldest first
	sought  version    // spares a search an allocation
}

// version is one record of a layer.
type version struct {
	base.Record
	head uint64 // of the key
	rank rank
}

// rank orders the records of a layer: by batch, and then within it.
type rank uint64

func firstRank(batch int) rank { return rank(batch) * maxKeptRecords }

func (v *version) less(o *version) bool {
	if v.head != o.head {
		return v.head < o.head
	}
	return cmp.Or(bytes.Compare(v.Key, o.Key), cmp.Compare(v.rank, o.rank)) < 0
}

// part is a layer as it was at one moment.
type part struct {
	*layer
	visible [][]byte
}

// lock returns with the part indexed, and the ranks of its records after done.
func (p part) lock(done Place) (from, to rank) {
	if cpu.LockCrowded(&p.mu); p.keys == nil {
		p.keys = btree.NewG(16, (*version).less)
	}
	for ; p.indexed < len(p.visible); p.indexed++ {
		for r, next := (batch.Reader{Rest: p.visible[p.indexed]}), firstRank(p.indexed); r.Next(); next++ {
			if v := (&version{r.Record, base.Head(r.Record.Key), next}); v.Kind == base.KindRangeDelete {
				p.deletes = append(p.deletes, v)
			} else {
				p.keys.ReplaceOrInsert(v)
			}
		}
	}
	return firstRank(int(max(done, p.after) - p.after)), firstRank(len(p.visible))
}

func (p part) pivot(key []byte, at rank) *version {
	p.sought = version{base.Record{Key: key}, base.Head(key), at}
	return &p.sought
}

func (p part) get(key []byte, done Place, record *base.Record) bool {
	// A key that many want is in the newest batch, and unsynced writes queue one at a time.
	// Neither needs the index.
	if newest := p.visible[len(p.visible)-1]; len(newest) <= 1<<10 {
		if found := batch.Find(newest, key, record); found || p.after+Place(len(p.visible))-1 == done {
			return found
		}
	}
	from, to := p.lock(done)
	defer p.mu.Unlock()
	var found *version
	p.keys.DescendLessOrEqual(p.pivot(key, to-1), func(v *version) bool {
		if v.rank >= from && bytes.Equal(v.Key, key) {
			found, from = v, v.rank
		}
		return false
	})
	for _, v := range p.deletes {
		if from <= v.rank && v.rank < to && v.Range().Contains(key) {
			found = v
		}
	}
	if found != nil {
		*record = found.Record
	}
	return found != nil
}

// appendWithin appends the records that bear on keys, oldest first.
func (p part) appendWithin(data []byte, keys base.Range, done Place) []byte {
	from, to := p.lock(done)
	defer p.mu.Unlock()
	var found []*version
	note := func(v *version, bears bool) bool {
		if bears && from <= v.rank && v.rank < to {
			found = append(found, v)
		}
		return bears
	}
	p.keys.AscendGreaterOrEqual(p.pivot(keys.Start, 0), func(v *version) bool { return note(v, keys.EndsAfter(v.Key)) })
	for _, v := range p.deletes {
		note(v, v.Range().Overlaps(keys))
	}
	slices.SortFunc(found, func(a, b *version) int { return cmp.Compare(a.rank, b.rank) })
	for _, v := range found {
		data = v.Append(data, 0)
	}
	return data
}

// Pending is writes that have their places and may not be applied yet. It implements
// read.Overlay, and belongs to one goroutine.
type Pending struct {
	Mark         // after the last of them
	Unknown bool // some were queued, but are not here
	Used    bool // a result has come from them

	done  Place
	parts [2]part // newest first; either may be empty
}

// Get points record at the write that decides key, if there is one.
func (p *Pending) Get(key []byte, record *base.Record) bool {
	for _, part := range &p.parts {
		if part.layer != nil && part.get(key, p.done, record) {
			p.Used = true
			return true
		}
	}
	return false
}

// Within returns the writes that bear on keys as a memtable's clone, or nil if there are none.
func (p *Pending) Within(keys base.Range) *memtable.Memtable {
	var data []byte
	for _, part := range slices.Backward(p.parts[:]) {
		if part.layer != nil {
			data = part.appendWithin(data, keys, p.done)
		}
	}
	if len(data) == 0 {
		return nil
	}
	p.Used = true
	m := memtable.New(int64(len(data)), 0)
	m.Apply(0, data, nil)
	return m.Clone()
}
