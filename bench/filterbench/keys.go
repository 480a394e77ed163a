package main

import (
	"encoding/binary"
	"iter"
	"slices"
)

const (
	keyBytes  = 16
	batchKeys = 1024
)

// batches yields count keys, a batch at a time in one reused buffer. The ith is key number pick(i).
func batches(count uint64, pick func(i uint64) uint64) iter.Seq[[][]byte] {
	return func(yield func([][]byte) bool) {
		keys := slices.Collect(slices.Chunk(make([]byte, batchKeys*keyBytes), keyBytes))
		for done := uint64(0); done < count; done += batchKeys {
			batch := keys[:min(batchKeys, count-done)]
			for i, key := range batch {
				copy(key, "user:id:")
				binary.BigEndian.PutUint64(key[8:], pick(done+uint64(i)))
			}
			if !yield(batch) {
				return
			}
		}
	}
}

// members yields each key of the set of n once.
func members(n uint64) iter.Seq[[][]byte] { return present(n, n) }

// present yields count keys of the set of n, in a cycle. Hashing scatters them.
func present(n, count uint64) iter.Seq[[][]byte] {
	return batches(count, func(i uint64) uint64 { return i % n })
}

// absent yields count different keys outside the set of n.
func absent(n, count uint64) iter.Seq[[][]byte] {
	return batches(count, func(i uint64) uint64 { return n + i })
}
