package sstable

import "github.com/siftkv/sift/internal/base"

// stretch reads neighbouring data blocks with one copy from the file.
type stretch struct {
	stored []byte
	blocks []loadedBlock
	expander
	decoder
}

// loadedBlock is one of a stretch's blocks.
type loadedBlock struct {
	extent
	distance   uint64
	contents   []byte
	recordsEnd int // among the stretch's
}

// Bounds on a stretch, unless it is one block. They keep it within the processor's cache.
const (
	maxStretchBytes  = 64 << 10 // as stored
	maxStretchBlocks = 128
	maxExpandedBytes = 256 << 10 // at the segment's mean expansion
)

// load returns the blocks' records, which are valid until its next call.
func (s *stretch) load(r *Reader, at extent, dictionary []byte) ([]base.Record, error) {
	s.expander.reset()
	s.decoder.reset()
	s.blocks = s.blocks[:0]
	add := s.addSmall
	if at.size > maxStretchBytes {
		add = s.addLarge
	}
	if err := add(r, at, dictionary); err != nil {
		return nil, err
	}
	return s.records, nil
}

// size returns the memory that the stretch keeps for its next load.
func (s *stretch) size() int64 { return int64(cap(s.stored) + cap(s.contents) + cap(s.keys)) }

func (s *stretch) addLarge(r *Reader, at extent, dictionary []byte) error {
	b, err := r.readBlock(DataBlock, at.offset, at.size, &s.stored)
	if err != nil {
		return err
	}
	return s.addBlock(r, &b, at.offset, dictionary)
}

func (s *stretch) addSmall(r *Reader, at extent, dictionary []byte) error {
	stored, err := r.read(at.offset, at.size, &s.stored)
	for offset := at.offset; len(stored) > 0 && err == nil; {
		b, ok := parseBlock(stored, r.identity, offset)
		if !ok || b.kind != DataBlock {
			return r.corrupt(offset, "block checksum mismatch")
		}
		err = s.addBlock(r, &b, offset, dictionary)
		stored, offset = stored[b.size:], offset+int64(b.size)
	}
	return err
}

func (s *stretch) addBlock(r *Reader, b *block, offset int64, dictionary []byte) error {
	keyBytes := s.keyBytes
	contents, ok := s.expand(b, dictionary)
	if !ok || !s.add(contents) || !s.spend(s.keyBytes-keyBytes) {
		return r.corrupt(offset, "malformed data block")
	}
	s.blocks = append(s.blocks, loadedBlock{extent{offset, int64(b.size)}, b.distance(), contents, len(s.records)})
	return nil
}

// expansion returns about how many times larger the segment is when decompressed, with whole keys.
func (s *segment) expansion(x *index) float64 {
	return max(float64(s.entryBytes)/float64(max(x.dataBytes, 1)), 1)
}

// stretch returns where the blocks lie that fit in maxBytes, and how many they are: at least
// one, and at most most. It starts at first and goes by step, which is 1 or -1.
func (s *segment) stretch(x *index, first, step, most int, maxBytes int64) (at extent, blocks int) {
	at, maxBytes = s.extent(x, first), min(maxBytes, int64(maxExpandedBytes/s.expansion(x)))
	for blocks = 1; blocks < min(most, maxStretchBlocks); blocks++ {
		next := s.extent(x, first+step*blocks)
		if at.size+next.size > maxBytes {
			break
		}
		at = extent{min(at.offset, next.offset), at.size + next.size}
	}
	return at, blocks
}
