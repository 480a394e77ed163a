package memtable

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/fence"
)

// item is a key in the B-tree. It has no pointers, and enough of the key that a
// comparison seldom has to visit the arena.
type item struct {
	head  uint64 // the key's eight bytes after those that its whole class shares
	place uint64 // the class, above the record's address
}

const (
	addressBits = 48
	addressMask = 1<<addressBits - 1
	// firstSlot is the address of slots[0]; no arena reaches it.
	firstSlot = addressMask + 1 - address(len(slots))
)

func (i item) address() address { return address(i.place & addressMask) }

func (a *arena) less(x, y item) bool {
	if (x.place^y.place)>>addressBits != 0 {
		return x.place < y.place
	}
	if x.head != y.head {
		return x.head < y.head
	}
	return bytes.Compare(a.key(x.address()), a.key(y.address())) < 0
}

func (a *arena) key(at address) []byte {
	if at >= firstSlot {
		return slots[at-firstSlot].key
	}
	var r base.Record
	a.read(at, &r)
	return r.Key
}

// slots give an address to the keys being searched for, which are in no arena.
var slots [256]struct {
	taken atomic.Bool
	key   []byte
	_     [32]byte // to fill a cache line
}

// lend gives key an address until it is passed to takeBack.
func lend(key []byte) address {
	for {
		if i := rand.IntN(len(slots)); slots[i].taken.CompareAndSwap(false, true) {
			slots[i].key = key
			return firstSlot + address(i)
		}
		runtime.Gosched()
	}
}

func takeBack(at address) {
	slot := &slots[at-firstSlot]
	slot.key = nil
	slot.taken.Store(false)
}

// classes cuts the key space into intervals whose keys share a prefix, so that heads
// can be taken from where keys differ. The zero value is one class with no prefix.
type classes struct {
	starts fence.List // of every class but the first
	shared []int      // each class's prefix length
}

// sampleKeys is how many keys a memtable holds when it learns its classes.
const sampleKeys = 4096

func (c *classes) item(key []byte, at address) item {
	if c.shared == nil {
		return item{base.Head(key), uint64(at)}
	}
	class := c.starts.Rank(key)
	return item{base.Head(key[c.shared[class]:]), uint64(class)<<addressBits | uint64(at)}
}

// learnClasses makes each class as wide as it can be while the sorted sample's
// neighbours differ early in their heads, leaving the rest to tell apart the many
// keys still to come. It returns nil if plain heads do that already.
func learnClasses(sample [][]byte) *classes {
	const headBytesForSample = 5
	starts := [][]byte{sample[0]}
	deepest := 0 // the longest prefix that neighbours in the current class share
	for i := 1; i < len(sample); i++ {
		withPrevious := base.SharedPrefix(sample[i-1], sample[i])
		deepest = max(deepest, withPrevious)
		if deepest >= base.SharedPrefix(starts[len(starts)-1], sample[i])+headBytesForSample {
			starts, deepest = append(starts, sample[i-1]), withPrevious
		}
	}
	if len(starts) == 1 && deepest < headBytesForSample {
		return nil
	}
	starts = append(starts, sample[len(sample)-1])
	c := &classes{starts: fence.New(starts), shared: make([]int, len(starts)+1)}
	for i := 1; i < len(starts); i++ {
		c.shared[i] = base.SharedPrefix(starts[i-1], starts[i])
	}
	return c
}
