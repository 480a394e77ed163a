package sstable

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"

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
