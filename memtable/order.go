package memtable

import (
	"bytes"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/fence"
)

// item is a key in the B-tree. It has enough of the key that a comparison seldom has to
// visit the record.
type item struct {
	head   uint64 // the key's eight bytes after those that its whole class shares
	chunk  *[]byte
	offset int32 // of the record in chunk, or bareKey
	class  uint32
}

// bareKey marks an item that is only searched for: its chunk is the key itself.
const bareKey = -1

func (i item) encoded() []byte { return (*i.chunk)[i.offset:] }

func (i item) key() []byte {
	if i.offset == bareKey {
		return *i.chunk
	}
	var r base.Record
	r.Parse(i.encoded())
	return r.Key
}

func less(x, y item) bool {
	if x.class != y.class {
		return x.class < y.class
	}
	if x.head != y.head {
		return x.head < y.head
	}
	return bytes.Compare(x.key(), y.key()) < 0
}

// classes cuts the key space into intervals whose keys share a prefix, so that heads
// can be taken from where keys differ. The zero value is one class with no prefix.
type classes struct {
	starts fence.List // of every class but the first
	shared []int      // each class's prefix length
}

// sampleKeys is how many keys a memtable holds when it learns its classes.
const sampleKeys = 4096

// item returns the item for the record of key at that offset in chunk.
func (c *classes) item(key []byte, chunk *[]byte, offset int) item {
	if c.shared == nil {
		return item{base.Head(key), chunk, int32(offset), 0}
	}
	class := c.starts.Rank(key)
	return item{base.Head(key[c.shared[class]:]), chunk, int32(offset), uint32(class)}
}

// sought returns an item with which to search for *key. The tree's comparisons make key
// escape, so a caller that must not allocate passes a field of something already on the heap.
func (c *classes) sought(key *[]byte) item { return c.item(*key, key, bareKey) }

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
