package memtable

import (
	"math/bits"
	"sync/atomic"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base/cpu"
)

// keyFilter is a Bloom filter with all of a key's bits in one word, so that readers
// need no lock and the writer one store. It starts small, and grows by repeating each word.
type keyFilter struct {
	words     []uint64 // read and set atomically, once readers have the filter
	fullWords uint64
	shift     uint8 // each word stands for 1<<shift words of the full size
}

const (
	// With a word for this many bytes of memtable, entries of 100 bytes get 16 bits each.
	bytesPerFilterWord = 512
	growthShift        = 5
	maxFirstWords      = 256
)

// outgrownBy says to grow while few bits are set, since each is then repeated.
func (f *keyFilter) outgrownBy(keys int) bool { return f.shift > 0 && 2*keys > len(f.words) }

// grown returns the next larger filter, or the first if f is nil.
func (f *keyFilter) grown(capacityBytes int64) *keyFilter {
	g := &keyFilter{fullWords: uint64(capacityBytes/bytesPerFilterWord + 1)}
	if f != nil {
		g.shift = f.shift - growthShift
	}
	for f == nil && g.fullWords>>g.shift > maxFirstWords {
		g.shift += growthShift
	}
	g.words = make([]uint64, (g.fullWords-1)>>g.shift+1)
	for i := 0; f != nil && i < len(g.words); i++ {
		g.words[i] = f.words[i>>growthShift]
	}
	return g
}

func (f *keyFilter) locate(h filter.Hash) (*uint64, uint64) {
	word, _ := bits.Mul64(uint64(h), f.fullWords)
	return &f.words[word>>(f.shift&63)], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

func (f *keyFilter) prefetch(h filter.Hash) {
	word, _ := f.locate(h)
	cpu.PrefetchValue(word)
}

func (f *keyFilter) add(h filter.Hash) {
	word, mask := f.locate(h)
	atomic.OrUint64(word, mask)
}

func (f *keyFilter) mayContain(h filter.Hash) bool {
	word, mask := f.locate(h)
	return atomic.LoadUint64(word)&mask == mask
}
