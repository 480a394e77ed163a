package memtable

import (
	"slices"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

const (
	offsetBits = 16
	// The write that needs a chunk waits while it is cleared, so none is large.
	maxChunkBytes = 1 << offsetBits
	minChunkBytes = 512
)

// address locates a record: a chunk's index above an offset of offsetBits. Later records
// have higher addresses.
type address uint64

// erasure marks the address of a tombstone that hides nothing older than the memtable. It
// takes its key out, and is not kept.
const erasure address = 1 << 63

func (at address) erases() bool   { return at >= erasure }
func (at address) place() address { return at &^ erasure }

// arena holds encoded records in chunks, which the garbage collector need not trace.
// Records never change or move.
type arena struct {
	chunks  atomic.Pointer[[][]byte]
	_       [56]byte // keeps the writer's stores off the line that searches load
	free    []byte   // the rest of the chunk being filled
	next    address  // of free
	filled  int      // that chunk's size
	keeping bool     // next is in a batch that is being kept
}

// add copies an encoded record.
func (a *arena) add(encoded []byte) address {
	if len(encoded) > len(a.free) {
		if len(encoded) > maxChunkBytes/16 {
			at := a.addChunk(slices.Clone(encoded))
			a.next = a.addChunk(a.free)
			return at
		}
		a.filled = min(max(2*a.filled, 2*len(encoded), minChunkBytes), maxChunkBytes)
		a.free = make([]byte, a.filled)
		a.next = a.addChunk(a.free)
	}
	at := a.next
	a.free = a.free[copy(a.free, encoded):]
	a.next += address(len(encoded))
	return at
}

// keep is add for the first n bytes of rest, with no copy. It must be called for all of rest in turn.
func (a *arena) keep(rest []byte, n int) address {
	if !a.keeping {
		a.next = a.addChunk(rest)
	}
	at := a.next
	a.next += address(n)
	// A chunk ends where its offsets would overflow, and the next goes on in the same memory.
	if a.keeping = n < len(rest) && a.next>>offsetBits == at>>offsetBits; n == len(rest) {
		a.next = a.addChunk(a.free)
	}
	return at
}

func (a *arena) addChunk(chunk []byte) address {
	var chunks [][]byte
	if old := a.chunks.Load(); old != nil {
		chunks = *old
	}
	chunks = append(chunks, chunk)
	a.chunks.Store(&chunks)
	return address(len(chunks)-1) << offsetBits
}

func (a *arena) from(at address) []byte {
	return (*a.chunks.Load())[at.place()>>offsetBits][at&(maxChunkBytes-1):]
}

// prefetch starts loading a record's key and some bytes more. Records lie in the order of
// writing, so a walk in key order would otherwise wait for each.
func (a *arena) prefetch(at address, valueBytes int) {
	const usualKeyBytes = 48
	rest := a.from(at)
	cpu.Prefetch(rest[:min(len(rest), usualKeyBytes+valueBytes)])
}

func (a *arena) read(at address, r *base.Record) { r.Parse(a.from(at)) }

func (a *arena) key(at address) []byte {
	var r base.Record
	a.read(at, &r)
	return r.Key
}
