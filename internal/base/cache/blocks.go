package cache

import (
	"encoding/binary"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
)

const (
	maxShards     = 64
	minShardBytes = 512 << 10
	slabBytes     = 64 << 10
	// MaxBlockBytes is the largest block that is cached.
	MaxBlockBytes = slabBytes / 4
	// typicalBlockBytes sizes the hash table.
	typicalBlockBytes = 1024
	// doorkeeperBlocks is how soon, in misses, a second miss must come. Reads spread evenly
	// over a large store seldom qualify, and would gain little from a cache if they did.
	doorkeeperBlocks = 4096
	maxBuckets       = 1 << 16

	// In a slab, a block follows its file (8 bytes), offset (8) and length (4).
	entryHeaderBytes = 20
	// A bucket's entry is a hash's low bits above a position.
	positionBits = 48
	positionMask = 1<<positionBits - 1
)

// BlockID names a data block.
type BlockID struct {
	File   base.FileNum
	Offset int64
}

func (id BlockID) hash() uint64 {
	hi, lo := bits.Mul64(uint64(id.File)*0x9e3779b97f4a7c15^uint64(id.Offset), 0xd6e8feb86659fd93)
	return (hi ^ lo) * 0x9e3779b97f4a7c15
}

// Hints is a bit for each of some neighbouring blocks, set if it may be cached. Their owner
// keeps it beside what a read has just loaded, which spares most misses a look in the hash table.
type Hints [8]atomic.Uint64

// Hint is one block's bit. The zero Hint is for a read that passes the cache by.
type Hint struct {
	word *atomic.Uint64
	bit  uint64
}

// For returns the bit of the i'th block.
func (h *Hints) For(i int) Hint { return Hint{&h[uint(i)/64%uint(len(h))], 1 << (uint(i) % 64)} }

// bucket fills one cache line.
type bucket [8]uint64

// shard is a queue of slabs that blocks are appended to, so it has no pointers to
// trace and eviction is dropping the oldest slab. Positions count bytes ever appended,
// and an entry that points before the oldest slab is simply stale.
type shard struct {
	mu         sync.Mutex
	buckets    []bucket
	doorkeeper *filter.Doorkeeper
	slabs      [][]byte
	start, end uint64 // positions of slabs[0] and of the next block

	admitted int64
	_        [40]byte // to fill two cache lines
}

func (c *Cache) shard(h uint64) *shard { return &c.shards[h>>16&uint64(len(c.shards)-1)] }

func (s *shard) bucket(h uint64) *bucket {
	i, _ := bits.Mul64(h, uint64(len(s.buckets)))
	return &s.buckets[i]
}

// Get copies a block over dst. On a miss it says whether to Add the block, which is
// when it has missed lately too: blocks read once never displace those read often.
func (c *Cache) Get(id BlockID, hint Hint, dst []byte) (block []byte, hit, admit bool) {
	h := id.hash()
	s := c.shard(h)
	if c.NoData || !s.mu.TryLock() {
		return dst, false, false // Reading the file is quicker than waiting.
	}
	if s.buckets == nil {
		s.init(c)
	}
	var found []byte
	if hint.word.Load()&hint.bit != 0 {
		if found = s.find(id, h); found == nil {
			hint.word.And(^hint.bit)
		}
	}
	if found != nil {
		dst, hit = append(dst[:0], found...), true
	} else {
		admit = s.doorkeeper.SeenHash(filter.Hash(h))
	}
	s.mu.Unlock()
	return dst, hit, admit
}

func (s *shard) init(c *Cache) {
	buckets := int(min(c.budget/int64(len(c.shards))/typicalBlockBytes/6+1, maxBuckets))
	s.buckets = make([]bucket, buckets)
	s.doorkeeper = filter.NewDoorkeeper(min(max(buckets, 64), max(doorkeeperBlocks/len(c.shards), 64)))
	s.start, s.end = slabBytes, slabBytes // Position 0 marks an unused entry.
	c.blockBytes.Add(int64(buckets) * 68)
}

func (s *shard) find(id BlockID, h uint64) []byte {
	for _, entry := range s.bucket(h) {
		if uint16(entry>>positionBits) != uint16(h) {
			continue
		}
		// Positions wrap in an entry; an old one then lands outside the slabs, or on another block.
		at := (entry - s.start) & positionMask
		if at >= s.end-s.start {
			continue
		}
		stored := s.slabs[at/slabBytes][at%slabBytes:]
		if len(stored) >= entryHeaderBytes && binary.LittleEndian.Uint64(stored) == uint64(id.File) &&
			binary.LittleEndian.Uint64(stored[8:]) == uint64(id.Offset) {
			return stored[entryHeaderBytes:][:binary.LittleEndian.Uint32(stored[16:])]
		}
	}
	return nil
}

// Add stores a copy of a block for which Get said so.
func (c *Cache) Add(id BlockID, hint Hint, block []byte) {
	h := id.hash()
	s := c.shard(h)
	if len(block) > MaxBlockBytes || !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	size := uint64(entryHeaderBytes + len(block))
	if s.end+size > s.start+uint64(len(s.slabs))*slabBytes && !s.addSlab(c) {
		return
	}
	stored := s.slabs[len(s.slabs)-1][s.end%slabBytes:]
	binary.LittleEndian.PutUint64(stored, uint64(id.File))
	binary.LittleEndian.PutUint64(stored[8:], uint64(id.Offset))
	binary.LittleEndian.PutUint32(stored[16:], uint32(len(block)))
	copy(stored[entryHeaderBytes:], block)

	b, oldest := s.bucket(h), 0
	for i, entry := range b {
		if (s.end-entry)&positionMask > (s.end-b[oldest])&positionMask {
			oldest = i
		}
	}
	b[oldest] = h<<positionBits | s.end&positionMask
	s.end += size
	s.admitted++
	hint.word.Or(hint.bit)
}

// addSlab starts a new slab, or reuses the oldest if the budget is spent.
func (s *shard) addSlab(c *Cache) bool {
	var slab []byte
	switch {
	case c.spare() >= slabBytes:
		c.blockBytes.Add(slabBytes)
		slab = make([]byte, slabBytes)
	case len(s.slabs) > 0:
		slab = s.takeOldest()
	default:
		return false
	}
	s.end = s.start + uint64(len(s.slabs))*slabBytes
	s.slabs = append(s.slabs, slab)
	return true
}

func (s *shard) takeOldest() []byte {
	slab := s.slabs[0]
	s.slabs[0] = nil
	s.slabs = s.slabs[1:]
	s.start += slabBytes
	s.end = max(s.end, s.start)
	return slab
}

// shrink frees a slab, if the shard has one.
func (s *shard) shrink(c *Cache) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.slabs) == 0 {
		return false
	}
	s.takeOldest()
	c.blockBytes.Add(-slabBytes)
	return true
}
