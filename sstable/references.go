package sstable

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
)

// References says how much of which value files a table's handles lead to. For each file in
// order it has two uvarints: the file's number less the last one's, and the stored bytes.
type References string

func referencesTo(files map[base.FileNum]int64) References {
	var encoded []byte
	var last base.FileNum
	for _, file := range slices.Sorted(maps.Keys(files)) {
		encoded = binary.AppendUvarint(binary.AppendUvarint(encoded, uint64(file-last)), uint64(files[file]))
		last = file
	}
	return References(encoded)
}

// All yields each file with its bytes.
func (r References) All() iter.Seq2[base.FileNum, int64] {
	return func(yield func(base.FileNum, int64) bool) {
		var file base.FileNum
		for rest := []byte(r); len(rest) > 0; {
			step, n := binary.Uvarint(rest)
			bytes, m := binary.Uvarint(rest[max(n, 0):])
			if file += base.FileNum(step); n <= 0 || m <= 0 || !yield(file, int64(bytes)) {
				return
			}
			rest = rest[n+m:]
		}
	}
}

// largeHash is what a filter holds, besides the key's own hash, for a key with a large value.
func largeHash(h filter.Hash) filter.Hash {
	const odd = 0x9e3779b97f4a7c15
	return (h ^ h>>32) * odd
}

// MayHoldLarge reports whether the table may have a large value for q's key. It reads no data.
func (r *Reader) MayHoldLarge(q *Query) bool {
	d, err := r.directory()
	if err != nil || d.props.ValueBytes == 0 || len(d.segments) == 0 {
		return false
	}
	passed, _ := r.mayContain(&d.segments[d.fences.Rank(q.Key)], largeHash(q.Hash), &q.Buffers)
	return passed
}
