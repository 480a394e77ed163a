package filter

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
)

// What Guava's BloomFilter.writeTo writes, big-endian and with no checksum:
//
//	offset  size  field
//	0       1     strategy, 1 (MURMUR128_MITZ_64)
//	1       1     hashes
//	2       4     word count n, signed
//	6       8n    words; bit i is bit i%64 of word i/64
const (
	guavaHeaderBytes = 6
	guavaStrategy    = 1
)

// WriteGuava writes the filter for Guava's BloomFilter.readFrom, with Funnels.byteArrayFunnel or
// Funnels.stringFunnel(UTF_8).
func (c *Classic) WriteGuava(w io.Writer) error {
	words := len(c.array) / 8
	if words == 0 || words > math.MaxInt32 {
		return fmt.Errorf("%w: Guava cannot hold a filter of %d bits", ErrInvalid, c.M())
	}
	buf := binary.BigEndian.AppendUint32([]byte{guavaStrategy, byte(c.probes)}, uint32(words))
	for chunk := range slices.Chunk(c.array, chunkBytes) {
		buf = append(buf, chunk...)
		swapWords(buf[len(buf)-len(chunk):])
		if _, err := writeAll(w, buf); err != nil {
			return err
		}
		buf = buf[:0]
	}
	return nil
}

// ReadGuava reads one filter that Guava's BloomFilter.writeTo wrote, and nothing after it. It takes
// memory only as bytes arrive. The format has no checksum, so a changed bit goes unnoticed.
func ReadGuava(r io.Reader) (*Classic, error) {
	var header [guavaHeaderBytes]byte
	if err := readFull(r, header[:], "header"); err != nil {
		return nil, err
	}
	strategy, probes, words := header[0], int(header[1]), int32(binary.BigEndian.Uint32(header[2:]))
	if strategy != guavaStrategy {
		return nil, fmt.Errorf("%w: Guava strategy %d; only %d, MURMUR128_MITZ_64, is supported", ErrCorrupt, strategy, guavaStrategy)
	}
	if probes == 0 || words <= 0 {
		return nil, fmt.Errorf("%w: Guava filter of %d words and %d hashes", ErrCorrupt, words, probes)
	}
	array, err := readBody(r, 8*uint64(words))
	if err != nil {
		return nil, err
	}
	swapWords(array)
	return &Classic{probedArray{array, probes}}, nil
}

// swapWords changes the byte order of each 64-bit word.
func swapWords(words []byte) {
	for at := 0; at < len(words); at += 8 {
		binary.BigEndian.PutUint64(words[at:], wordAt(words, at))
	}
}
