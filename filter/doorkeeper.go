package filter

import (
	"math/bits"
	"unsafe"
)

// A Doorkeeper tells a key's second sighting from its first, so that a cache can turn away keys that
// come only once. It forgets old keys by itself and never fills up. The caller must serialise all calls.
// The zero Doorkeeper has no memory, and says that it has seen every key.
type Doorkeeper struct {
	lines []generations
}

// generations is one cache line: two small Bloom filters, in which a key sets two bits of each word.
// Each line ages alone, so there is never a pause to clear the whole.
type generations struct{ young, old [4]uint64 }

const (
	youngFullBits     = 128 // half of them, which takes about 22 keys
	doorkeeperPerLine = 16  // fewer than that, since some lines are busier than others
)

// NewDoorkeeper returns a Doorkeeper of 4n bytes that remembers about the last n distinct keys, and
// hardly any from before the last 4n. It takes under 1% of new keys for known ones.
func NewDoorkeeper(n int) *Doorkeeper {
	count := min(max(n, 0)/doorkeeperPerLine+1, maxBytes/lineBytes)
	return &Doorkeeper{unsafe.Slice((*generations)(unsafe.Pointer(&newBitArray(count * lineBytes)[0])), count)}
}

// Seen reports whether key was seen lately, and records that it has been now.
func (d *Doorkeeper) Seen(key []byte) bool { return d.SeenHash(Sum(key)) }

// SeenHash is Seen for a key that is already hashed. Any 64-bit identifier will do, mixed or not.
func (d *Doorkeeper) SeenHash(h Hash) bool {
	if len(d.lines) == 0 {
		return true
	}
	// Mixed first, because a sharded cache hands over hashes that share some of their bits.
	mixed := fold(remix(uint64(h)), root5)
	l, x := &d.lines[scale(mixed, len(d.lines))], remix(mixed)
	var notYoung, notOld uint64
	filled := 0
	for i := range l.young {
		mask := uint64(1)<<(x&63) | 1<<(x>>6&63)
		x >>= 12
		notYoung |= mask &^ l.young[i]
		notOld |= mask &^ l.old[i]
		l.young[i] |= mask
		filled += bits.OnesCount64(l.young[i])
	}
	if filled >= youngFullBits {
		*l = generations{old: l.young}
	}
	return notYoung == 0 || notOld == 0
}
