package memtable

import (
	"bytes"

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

// learnClasses makes each class as wide as it can be while neighbours in the sorted sample
// differ in the first bytes of their heads. The other bytes are left to tell apart the many
// keys still to come. It returns nil if keys differ that early with no prefix skipped.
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
