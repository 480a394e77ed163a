package sstable

import "github.com/golang/snappy"

// blockSizer picks the size of data blocks. Small ones are quicker to read, and most data
// compresses as well in them. Records that resemble each other, as JSON does, compress much
// better in larger ones. So now and then a block is made large, and compared with its halves.
type blockSizer struct {
	untilTrial    int
	whole, halves int // compressed sizes in recent trials
	scratch       []byte
}

const (
	smallBlockBytes = 1024
	largeBlockBytes = 2048
	trialEvery      = 64
)

func (s *blockSizer) target() int {
	if s.untilTrial == 1 || s.whole < s.halves-s.halves/10 {
		return largeBlockBytes
	}
	return smallBlockBytes
}

// note is told of each block, and its size when compressed.
func (s *blockSizer) note(contents []byte, compressed int) {
	if s.untilTrial == 1 && len(contents) >= largeBlockBytes && len(contents) < 2*largeBlockBytes {
		s.whole, s.halves = s.whole*3/4+compressed, s.halves*3/4
		for _, half := range [...][]byte{contents[:len(contents)/2], contents[len(contents)/2:]} {
			s.halves += len(snappy.Encode(resize(&s.scratch, snappy.MaxEncodedLen(len(half))), half))
		}
	}
	s.untilTrial = (s.untilTrial + trialEvery - 1) % trialEvery
	if s.halves == 0 {
		s.untilTrial %= 8 // Decide early in a table.
	}
}
