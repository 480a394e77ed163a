package memtable

import (
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

const (
	offsetBits    = 18
	maxChunkBytes = 1 << offsetBits
	minChunkBytes = 512
)

// address locates a record: a chunk's index above an offset of offsetBits.
type address uint64

// arena holds encoded records in a few large chunks, which the garbage collector need
// not trace. Records never change or move, so clones read them without a lock.
type arena struct {
	chunks atomic.Pointer[[][]byte]
	_      [56]byte // keeps the writer's stores off the line that searches load
	free   []byte   // the rest of the chunk being filled
	next   address  // of free
	filled int      // that chunk's size
}

// add copies an encoded record.
func (a *arena) add(encoded []byte) address {
	if len(encoded) > len(a.free) {
		if len(encoded) > maxChunkBytes/8 {
			return a.addChunk(append([]byte(nil), encoded...))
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
	return (*a.chunks.Load())[at>>offsetBits][at&(maxChunkBytes-1):]
}

// prefetch starts loading a record of the usual size. Records lie in the order of writing,
// so a walk in key order would otherwise wait for each.
func (a *arena) prefetch(at address) {
	rest := a.from(at)
	cpu.Prefetch(rest[:min(len(rest), 160)])
}

func (a *arena) read(at address, r *base.Record) { r.Parse(a.from(at)) }
