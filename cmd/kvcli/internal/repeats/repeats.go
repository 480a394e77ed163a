// Package repeats counts the keys of a stream that came before, in bounded memory.
//
// It keeps a 128-bit hash of each key, so the chance of any miscount among a trillion
// keys is under one in 10^14. What does not fit in memory goes to a scratch file.
package repeats

import (
	"encoding/binary"
	"hash/maphash"
	"os"
)

const (
	hashBytes = 16
	// parts is how many groups the hashes fall into. Each is counted alone, so that its
	// set stays in the processor's cache.
	parts = 256
)

// A Hash stands for a key.
type Hash [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// Sum returns key's hash, which holds for this process only.
func Sum(key []byte) Hash { return Hash{maphash.Bytes(seeds[0], key), maphash.Bytes(seeds[1], key)} }

// A Counter gathers hashes. Close it to free its scratch file.
type Counter struct {
	dir   string
	limit int // on the hashes in memory

	added  int64
	recent [parts][]byte // the hashes since the last spill
	file   *os.File
	end    int64
	spills [][parts + 1]int64 // where each part starts in file, and where the last ends
}

// NewCounter returns a counter that will put its scratch file, if it needs one, in dir.
func NewCounter(dir string) *Counter { return &Counter{dir: dir, limit: 1 << 20} }

// Add records keys. After an error, Count covers only some of them.
func (c *Counter) Add(hashes []Hash) error {
	for _, h := range hashes {
		part := &c.recent[h[0]%parts]
		*part = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(*part, h[0]), h[1])
		if c.added++; c.added%int64(c.limit) != 0 {
			continue
		}
		if err := c.spill(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Counter) spill() (err error) {
	if c.file == nil {
		if c.file, err = os.CreateTemp(c.dir, ".kvcli-*.tmp"); err != nil {
			return err
		}
		_ = os.Remove(c.file.Name()) // so that a kill leaves nothing; Windows refuses until Close
	}
	starts := [parts + 1]int64{c.end}
	for i, part := range c.recent {
		if _, err := c.file.WriteAt(part, starts[i]); err != nil {
			return err
		}
		starts[i+1] = starts[i] + int64(len(part))
	}
	c.spills, c.end, c.recent = append(c.spills, starts), starts[parts], [parts][]byte{}
	return nil
}

// Count returns how many of the keys were equal to an earlier one.
func (c *Counter) Count() (int64, error) {
	repeats, set := c.added, map[Hash]struct{}{}
	for part := range parts {
		n, err := c.distinct(set, part, 1, 0)
		if err != nil {
			return 0, err
		}
		repeats -= n
	}
	return repeats, nil
}

// distinct counts the different hashes in a part whose second word is remainder modulo
// divisor, a power of two. If they are too many for memory, it counts each half of them.
func (c *Counter) distinct(set map[Hash]struct{}, part int, divisor, remainder uint64) (int64, error) {
	clear(set)
	fits := func(hashes []byte) bool {
		for ; len(hashes) > 0 && len(set) <= c.limit; hashes = hashes[hashBytes:] {
			if h := (Hash{binary.LittleEndian.Uint64(hashes), binary.LittleEndian.Uint64(hashes[8:])}); h[1]&(divisor-1) == remainder {
				set[h] = struct{}{}
			}
		}
		return len(set) <= c.limit
	}
	ok := fits(c.recent[part])
	for i := 0; ok && i < len(c.spills); i++ {
		starts := &c.spills[i]
		hashes := make([]byte, starts[part+1]-starts[part])
		if _, err := c.file.ReadAt(hashes, starts[part]); err != nil {
			return 0, err
		}
		ok = fits(hashes)
	}
	if ok {
		return int64(len(set)), nil
	}
	low, err := c.distinct(set, part, 2*divisor, remainder)
	if err != nil {
		return 0, err
	}
	high, err := c.distinct(set, part, 2*divisor, remainder+divisor)
	return low + high, err
}

// Close frees the scratch file.
func (c *Counter) Close() {
	if c.file != nil {
		c.file.Close()
		_ = os.Remove(c.file.Name()) // it is normally gone
	}
}
