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

	Buffers
	filterBuffers Buffers
	lastKey       []byte
	counted       Properties // without sizes
	referred      map[base.FileNum]int64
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

func (v *verifier) segment(ctx context.Context, segment int) (err error) {
	r, d, s := v.table, v.directory, &v.directory.segments[segment]
	if err := r.readSample(d, segment, &v.Buffers, func(*base.Record) {}); err != nil {
		return err
	}
	var passes *filter.Block
	if s.filterSize > 0 {
		if passes, err = r.loadFilter(s, &v.filterBuffers); err != nil {
			return err
		}
	}
	x, err := r.index(s, &v.Buffers)
	if err != nil {
		return err
	}
	for block := range x.blocks() {
		at := x.extent(block, block)
		if at.offset != v.nextData || at.size <= 0 {
			return r.corrupt(v.nextData, "the index does not match the blocks")
		}
		if v.nextData += at.size; v.nextData+maxReadAheadBytes > v.prefetched {
			if err := ctx.Err(); err != nil {
				return err
			}
			r.file.Prefetch(v.prefetched, at.size+maxReadAheadBytes)
			v.prefetched += at.size + maxReadAheadBytes
		}
		b, contents, err := v.walk(r, x, block)
		if err != nil {
			return err
		}
		leadsHere := func(key []byte) bool { return d.fences.Rank(key) == segment && x.fences.Rank(key) == block }
		records, last := v.records, v.records[len(v.records)-1].Key
		switch {
		case !ascending(records, v.lastKey, v.counted.Keys == 0):
			return r.corrupt(at.offset, "keys are out of order")
		case !leadsHere(records[0].Key) || !leadsHere(last):
			return r.corrupt(at.offset, "the index does not lead to this block's keys")
		// Salvage must read the block to the same effect without its index.
		case b.distance() != 0 && b.distance() != uint64(at.offset-s.dataOffset),
			block == 0 && len(x.dictionary) > 0 && !bytes.Equal(x.dictionary, dictionaryOf(contents)):
			return r.corrupt(at.offset, "the dictionary is not that of the segment's first block")
		case passes != nil && !v.filtered(records, passes):
			return r.corrupt(s.filterOffset, "the filter denies a key that the table holds")
		}
		v.lastKey = append(v.lastKey[:0], last...)
		for i := range records {
			if v.counted.count(records[i].Kind, 0); records[i].Large {
				h := records[i].Handle()
				v.referred[h.File] += h.StoredBytes
			}
		}
	}
	return nil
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
