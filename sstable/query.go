package sstable

import (
	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

// Query is a point read, which may visit several tables.
type Query struct {
	Key  []byte
	Hash filter.Hash
	// Record is what a table found. It is valid until the query's next use.
	Record base.Record
	// Likely says that the table probably has the key.
	Likely bool
	Buffers
}

// SetKey starts a read of a copy of key.
func (q *Query) SetKey(key []byte) {
	q.Key = append(q.Key[:0], key...)
	q.Hash = filter.Sum(q.Key)
}

// Get looks for the record that decides q's key, which may be a range delete.
func (r *Reader) Get(q *Query) (probe base.Probe, err error) {
	d, err := r.directory()
	if err != nil {
		return probe, err
	}
	if len(d.segments) > 0 {
		s := &d.segments[d.fences.Rank(q.Key)]
		if probe.Filtered = s.filterSize > 0; q.Likely {
			s.prefetch(q)
		}
		if probe.Passed, err = r.mayContain(s, q.Hash, &q.Buffers); err != nil {
			return probe, err
		}
		if probe.Passed {
			probe.BlockRead = true
			if probe.Found, err = r.search(s, q); probe.Found || err != nil {
				return probe, err
			}
		}
	}
	if len(d.deletes) > 0 {
		if deleted, ok := d.deletes.Find(q.Key); ok {
			q.Record, probe.Found = base.RangeDelete(deleted), true
		}
	}
	return probe, nil
}

// prefetch overlaps the cache misses of the filter and the index.
func (s *segment) prefetch(q *Query) {
	if f := s.filter.Load(); f != nil {
		f.Prefetch(q.Hash)
	}
	if all := s.all.Load(); all != nil {
		slot, _ := all.home(q.Hash)
		cpu.PrefetchValue(&all.slots[slot])
	} else if x := s.index.Load(); x != nil {
		x.fences.Prefetch(q.Key)
	}
}

func (r *Reader) search(s *segment, q *Query) (bool, error) {
	if q.cached() {
		if all := s.all.Load(); all != nil {
			q.Hits++
			return all.get(q.Key, q.Hash, &q.Record), nil
		}
		if hot := s.hot.Load(); hot != nil && hot.get(q.Key, q.Hash, &q.Record) {
			q.Hits++
			return true, nil
		}
		q.Misses++
	}
	x, err := r.index(s, &q.Buffers)
	if err != nil {
		return false, err
	}
	at := x.find(q.Key)
	cpu.Prefetch(x.dictionary)
	stored, err := r.readBlock(DataBlock, at.offset, at.size, &q.stored)
	if err != nil {
		return false, err
	}
	q.reset()
	contents, ok := q.expand(&stored, x.dictionary)
	if !ok {
		return false, r.corrupt(at.offset, "block does not decompress")
	}
	found, ok := searchData(contents, q.Key, &q.Record)
	if !ok {
		return false, r.corrupt(at.offset, "malformed data block")
	}
	// A miss that caches its record will not recur, so it is no reason to cache the whole segment.
	if r.cachesData(&q.Buffers) && (!found || !r.keepHot(s, q)) {
		r.noteMiss(s, x)
	}
	return found, nil
}

// find returns the data block that may have a record for q's key, unless a filter rules that out.
func (r *Reader) find(q *Query) (p place, mayHold bool, err error) {
	d, err := r.directory()
	if err != nil || len(d.segments) == 0 {
		return p, false, err
	}
	p.segment = d.fences.Rank(q.Key)
	s := &d.segments[p.segment]
	if passed, err := r.mayContain(s, q.Hash, &q.Buffers); !passed || err != nil {
		return p, false, err
	}
	x, err := r.index(s, &q.Buffers)
	if err != nil {
		return p, false, err
	}
	return x.place(p.segment, x.fences.Rank(q.Key)), true, nil
}

// Weigh reports whether the table may have a record for q's key, range deletes aside, and
// estimates its size on disk without reading it. An unreadable table may have any key.
func (r *Reader) Weigh(q *Query) (bytes int64, mayHold bool) {
	p, mayHold, err := r.find(q)
	switch d := r.loaded.Load(); {
	case !mayHold:
		return 0, err != nil
	case p.size > 3*blockBytes:
		return p.size, true // Only a large record, which is alone, makes a block so large.
	default: // The mean record would not do alone: a few large ones may be most of the table.
		return min(p.size, 2*p.size*int64(p.blocks)/int64(max(d.segments[p.segment].keys, 1)), r.file.Size()/max(d.props.Keys, 1)), true
	}
}

// MayHoldLarge reports whether the table may have a large value for q's key. It reads no data.
func (r *Reader) MayHoldLarge(q *Query) bool {
	p, mayHold, _ := r.find(q)
	return mayHold && r.loaded.Load().counts.valueBytesIn(p, p) > 0
}

// MayHold reports whether the table may have a record for key, range deletes aside. It does
// no I/O: a filter that is not in memory passes every key.
func (r *Reader) MayHold(key []byte, h filter.Hash) bool {
	d := r.loaded.Load()
	if d == nil || len(d.segments) == 0 {
		return d == nil
	}
	loaded := d.segments[d.fences.Rank(key)].filter.Load()
	return loaded == nil || loaded.MayContainHash(h)
}

// MayHoldRange asks the prefix filter whether the table may have a record in keys, range
// deletes aside. Only a range within one prefix can be asked about.
func (r *Reader) MayHoldRange(keys base.Range, b *Buffers) (mayHold bool, err error) {
	d, err := r.directory()
	if err != nil || len(d.segments) == 0 {
		return true, err
	}
	n := int(d.props.Format.PrefixBytes)
	if n == 0 || len(keys.Start) < n || !base.Prefix(keys.Start[:n]).Covers(keys) {
		return true, nil
	}
	h := filter.Sum(keys.Start[:n])
	for i, last := d.fences.Span(keys); i <= last && !mayHold && err == nil; i++ {
		mayHold, err = r.mayContain(&d.segments[i], h, b)
	}
	return mayHold, err
}
