package memtable

import (
	"math/bits"
	"sync/atomic"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base/cpu"
)

// keyFilter is a Bloom filter with all of a key's bits in one word, so that readers
// need no lock and the writer one store.
type keyFilter []atomic.Uint64

// With a word for this many bytes of memtable, entries of 100 bytes get 16 bits each.
const bytesPerFilterWord = 512

func (f keyFilter) locate(h filter.Hash) (*atomic.Uint64, uint64) {
	word, _ := bits.Mul64(uint64(h), uint64(len(f)))
	return &f[word], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

func (f keyFilter) prefetch(h filter.Hash) {
	word, _ := f.locate(h)
	cpu.PrefetchValue(word)
}

func (f keyFilter) add(h filter.Hash) {
	word, mask := f.locate(h)
	word.Or(mask)
}

func (f keyFilter) mayContain(h filter.Hash) bool {
	word, mask := f.locate(h)
	return word.Load()&mask == mask
}
