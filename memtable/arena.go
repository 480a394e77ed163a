package memtable

import (
	"math/rand/v2"
	"sync"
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
	sought []soughtKey
	_      [56]byte // keeps the writer's stores off the line that searches load
	free   []byte   // the rest of the chunk being filled
	next   address  // of free
	filled int      // that chunk's size
}

func newArena(capacityBytes int64) *arena {
	return &arena{sought: make([]soughtKey, min(capacityBytes/bytesPerSoughtKey+minSoughtKeys, maxSoughtKeys))}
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

func (a *arena) key(at address) []byte {
	if at >= firstSought {
		return a.sought[at-firstSought].key
	}
	var r base.Record
	a.read(at, &r)
	return r.Key
}

// soughtKey gives an address to a key that is being searched for, since the B-tree compares
// nothing but items. Items that pointed to their keys would need none, but they make the tree
// half as large again, and the garbage collector would have to trace it.
type soughtKey struct {
	mu  sync.Mutex // held for one search
	key []byte
	_   [32]byte // to fill a cache line
}

const (
	bytesPerSoughtKey = 16 << 10
	minSoughtKeys     = 4
	maxSoughtKeys     = 256
	firstSought       = addressMask + 1 - maxSoughtKeys // no chunk reaches it
)

// hold gives key an address until that is passed to release. A goroutine holds one at a time.
func (a *arena) hold(key []byte) address {
	i := rand.IntN(len(a.sought))
	a.sought[i].mu.Lock()
	a.sought[i].key = key
	return firstSought + address(i)
}

func (a *arena) release(at address) {
	held := &a.sought[at-firstSought]
	held.key = nil
	held.mu.Unlock()
}
