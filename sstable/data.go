package sstable

import (
	"encoding/binary"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// parseEntry points r at the first record in a data block's contents. Its key lacks
// the bytes that it shares with the key before. The size is 0 if it is malformed.
func parseEntry(contents []byte, r *base.Record) (shared, size int) {
	shared, size = int(contents[0]), 1
	if shared >= 0x80 {
		long, n := binary.Uvarint(contents)
		if n <= 0 || long > base.MaxKeyBytes {
			return 0, 0
		}
		shared, size = int(long), n
	}
	n := r.Parse(contents[size:])
	if n == 0 || r.Kind == base.KindRangeDelete {
		return 0, 0
	}
	return shared, size + n
}

// searchData points r at key's record, without rebuilding the keys that it passes.
func searchData(contents, key []byte, r *base.Record) (found, ok bool) {
	matched := 0 // how much of key the previous record's key has
	for len(contents) > 0 {
		shared, size := parseEntry(contents, r)
		if size == 0 {
			return false, false
		}
		contents = contents[size:]
		if shared > matched {
			continue // It differs from key where the previous one did, so it is smaller too.
		}
		rest := key[shared:]
		n := base.SharedPrefix(r.Key, rest)
		if n == len(rest) || n < len(r.Key) && r.Key[n] > rest[n] {
			found = n == len(r.Key)
			r.Key = key
			return found, true
		}
		matched = shared + n
	}
	return false, true
}

// decoder rebuilds data blocks' records. They point into the blocks' contents, and are valid
// until its chunk is reset.
type decoder struct {
	records  []base.Record
	keys     []byte
	keyBytes int // in keys, and in any earlier buffers that records point into
}

// forget lets go of the memory that records have pointed into.
func (d *decoder) forget() { clear(d.records[:cap(d.records)]) }

// add appends a block's records, or none if it is malformed.
func (d *decoder) add(contents []byte) bool {
	before := len(d.records)
	d.records = slices.Grow(d.records, maxBlockRecords)
	records, keys, n := (*[maxBlockRecords]base.Record)(d.records[before:before+maxBlockRecords]), d.keys, 0
	var previous []byte
	for ; len(contents) > 0; n++ {
		if n == maxBlockRecords {
			return false
		}
		r := &records[n]
		shared, size := parseEntry(contents, r)
		if size == 0 || shared > len(previous) {
			return false
		}
		contents = contents[size:]
		if shared > 0 {
			size := shared + len(r.Key)
			if d.keyBytes += size; size > cap(keys)-len(keys) {
				keys = make([]byte, 0, max(d.keyBytes+d.keyBytes/2, blockBytes))
			}
			start := len(keys)
			keys = append(append(keys, previous[:shared]...), r.Key...)
			r.Key = keys[start:len(keys):len(keys)]
		}
		previous = r.Key
	}
	d.records, d.keys = d.records[:before+n], keys
	return n > 0
}
