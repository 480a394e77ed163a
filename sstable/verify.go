package sstable

import (
	"bytes"
	"context"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
)

// verifier walks a table's data once, beside its filters and indexes.
type verifier struct {
	table     *Reader // has no cache, and keeps nothing that it reads
	directory *directory

	nextData   int64 // the blocks must leave no byte between them
	prefetched int64

	filterBuffers, indexBuffers Buffers
	chunk                       chunk
	lastKey                     []byte
	counted                     Properties // without sizes
	referred                    map[base.FileNum]int64
}

// Verify rereads the whole file, whatever is in memory. It checks every checksum, the order
// of the keys, that the indexes lead to each key and the filters pass it, and that the
// properties, which it returns, are true.
func (r *Reader) Verify(ctx context.Context) (Properties, error) {
	v := &verifier{table: NewReader(r.file, r.path, r.identity, r.keys, nil), referred: map[base.FileNum]int64{}}
	var err error
	if v.directory, err = v.table.directory(); err != nil {
		return Properties{}, err
	}
	return v.directory.props, v.verify(ctx)
}

func (v *verifier) verify(ctx context.Context) error {
	r, d := v.table, v.directory
	v.nextData = int64(r.cipher.HeaderBytes())
	start, err := r.read(0, v.nextData, new([]byte))
	if err != nil {
		return err
	}
	header, err := r.useHeader(start) // Its copy has opened the directory, and it opens the rest.
	if err != nil {
		return err
	}
	if header.Field != uint64(d.props.Commit) {
		return r.corrupt(0, "the header is another table's")
	}
	dataEnd := d.filterOffset(0)
	r.file.Prefetch(dataEnd, r.file.Size()-dataEnd)
	for i := range d.segments {
		if err := v.segment(ctx, i); err != nil {
			return err
		}
	}
	switch p, c := &d.props, &v.counted; {
	case v.nextData != dataEnd:
		return r.corrupt(v.nextData, "the indexes leave part of the file out")
	case p.Keys != c.Keys || p.Tombstones != c.Tombstones || p.ExpiringKeys != c.ExpiringKeys || p.RangeDeletes != int64(len(d.deletes)) ||
		p.References != referencesTo(v.referred):
		return r.corrupt(d.tailOffset, "the properties do not match the records")
	}
	return nil
}

func (v *verifier) segment(ctx context.Context, i int) (err error) {
	r, s := v.table, &v.directory.segments[i]
	if err := r.readSample(v.directory, i, &v.indexBuffers, func(*base.Record) {}); err != nil {
		return err
	}
	var passes *filter.Block
	if s.filterSize > 0 {
		if passes, err = r.loadFilter(s, &v.filterBuffers); err != nil {
			return err
		}
	}
	x, err := r.index(s, &v.indexBuffers)
	if err != nil {
		return err
	}
	for first := 0; first < x.blocks(); first += len(v.chunk.blocks) {
		if err := ctx.Err(); err != nil {
			return err
		}
		at, blocks := s.chunk(x, first)
		if at.offset != v.nextData || at.size <= 0 {
			return r.corrupt(v.nextData, "the index does not match the blocks")
		}
		v.nextData += at.size
		if v.nextData+maxReadAheadBytes > v.prefetched {
			r.file.Prefetch(v.prefetched, at.size+maxReadAheadBytes)
			v.prefetched += at.size + maxReadAheadBytes
		}
		records, err := v.chunk.load(r, at, x.dictionary)
		switch {
		case err != nil:
			return err
		case !ascending(records, v.lastKey, v.counted.Keys == 0):
			return r.corrupt(at.offset, "keys are out of order")
		case len(v.chunk.blocks) != blocks || !v.indexed(i, x, first):
			return r.corrupt(at.offset, "the index does not lead to these blocks' keys")
		case !v.salvageable(s, x):
			return r.corrupt(at.offset, "the dictionary is not that of the segment's first block")
		case passes != nil && !v.filtered(records, passes):
			return r.corrupt(s.filterOffset, "the filter denies a key that the table holds")
		}
		v.lastKey = append(v.lastKey[:0], records[len(records)-1].Key...)
		for i := range records {
			if v.counted.count(records[i].Kind, 0); records[i].Large {
				h := records[i].Handle()
				v.referred[h.File] += h.StoredBytes
			}
		}
	}
	return nil
}

// indexed reports whether a read of any key in the chunk, which starts at a segment's given
// block, would come to the right place.
func (v *verifier) indexed(segment int, x *index, block int) bool {
	s, records, start := &v.directory.segments[segment], v.chunk.records, 0
	if fences := &v.directory.fences; fences.Rank(records[0].Key) != segment || fences.Rank(records[len(records)-1].Key) != segment {
		return false
	}
	for _, b := range v.chunk.blocks {
		if b.extent != s.extent(x, block) || x.fences.Rank(records[start].Key) != block || x.fences.Rank(records[b.recordsEnd-1].Key) != block {
			return false
		}
		start, block = b.recordsEnd, block+1
	}
	return true
}

// salvageable reports whether the chunk could be read without its index, to the same effect.
func (v *verifier) salvageable(s *segment, x *index) bool {
	for _, b := range v.chunk.blocks {
		distance := uint64(b.offset - s.dataOffset)
		if b.distance != 0 && b.distance != distance ||
			distance == 0 && len(x.dictionary) > 0 && !bytes.Equal(x.dictionary, dictionaryOf(b.contents)) {
			return false
		}
	}
	return true
}

// ascending reports whether records could follow the key last, or be a table's first.
func ascending(records []base.Record, last []byte, first bool) bool {
	for i := range records {
		key := records[i].Key
		if len(key) > base.MaxKeyBytes || !first && bytes.Compare(last, key) >= 0 {
			return false
		}
		last, first = key, false
	}
	return true
}

// filtered reports whether a filter passes the records' keys and their prefixes.
func (v *verifier) filtered(records []base.Record, passes *filter.Block) bool {
	n := int(v.directory.props.Format.PrefixBytes)
	var prefix []byte
	for i := range records {
		key := records[i].Key
		if !passes.MayContainHash(filter.Sum(key)) {
			return false
		}
		if n > 0 && len(key) > n && !bytes.Equal(prefix, key[:n]) {
			if prefix = key[:n]; !passes.MayContainHash(filter.Sum(prefix)) {
				return false
			}
		}
	}
	return true
}
