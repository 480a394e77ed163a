package dataset

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
)

// ValueKind is a family of values.
type ValueKind string

// The value kinds.
const (
	Half           ValueKind = "half" // Snappy halves them
	Incompressible ValueKind = "incompressible"
	JSON           ValueKind = "json" // records of about the given size
)

// Version tells a key's successive values apart. Loading writes version 0.
type Version uint8

// Versions is the number of versions, after which they repeat.
const Versions = 4

// Next returns the version that overwrites v.
func (v Version) Next() Version { return (v + 1) % Versions }

// Values are made afresh from their stamps, since fetching them from a pool would cost as
// much as a cache miss in the engine. Only JSON, which is slow to make, is one of a pool of
// records with its stamp in it. That is large enough that a block seldom holds a record twice.
type valuePool struct {
	kind    ValueKind
	size    int
	records [][]byte // for JSON; a power of two of them
}

const (
	stampBytes = 8
	jsonStart  = `{"id":"`
	// A Half value repeats each piece of noise, as LevelDB's db_bench does.
	pieceBytes = 46 // two of them and the stamp make 100
)

func newValuePool(kind ValueKind, size int) (valuePool, error) {
	pool := valuePool{kind: kind, size: size}
	switch kind {
	case Half, Incompressible:
		return pool, nil
	case JSON:
		count := 1024
		for count > 4 && count > (2<<20)/max(size, 1) {
			count /= 2
		}
		r := NewRand(1)
		for range count {
			pool.records = append(pool.records, appendJSON(make([]byte, 0, size), size, &r))
		}
		return pool, nil
	}
	return pool, fmt.Errorf("unknown value kind %q", kind)
}

// pair is two pieces of a value, and room for fill to run over.
type pair [2*pieceBytes + 8]byte

func (p *valuePool) fill(next *pair, state *uint64) {
	fresh := 2 * pieceBytes
	if p.kind == Half {
		fresh = pieceBytes
	}
	for i := 0; i < fresh; i += 8 {
		*state += golden
		hi, lo := bits.Mul64(*state, *state^0xe7037ed1a0b428db)
		binary.LittleEndian.PutUint64(next[i:], hi^lo)
		if p.kind == Half {
			binary.LittleEndian.PutUint64(next[pieceBytes+i:], hi^lo)
		}
	}
	if p.kind == Half {
		next[pieceBytes], next[pieceBytes+1] = next[0], next[1]
	}
}

func appendJSON(dst []byte, size int, r *Rand) []byte {
	pick := func(words ...string) string { return words[r.Below(len(words))] }
	dst = fmt.Appendf(dst, `%s00000000","user":"user%d","status":%q,"created":"2026-%02d-%02dT%02d:%02d:%02dZ","items":[`,
		jsonStart, r.Below(1e6), pick("paid", "pending", "shipped", "refunded"),
		1+r.Below(12), 1+r.Below(28), r.Below(24), r.Below(60), r.Below(60))
	const itemBytes = 54
	for separator := ""; len(dst)+itemBytes/2 < size; separator = "," {
		dst = fmt.Appendf(dst, `%s{"sku":%d,"colour":%q,"count":%d,"cents":%d}`, separator,
			r.Below(1e5), pick("red", "green", "black", "silver"), 1+r.Below(9), r.Below(1e4))
	}
	return append(dst, "]}"...)
}

func stampOf(id ID, v Version) uint64 { return mix(^(uint64(id)*Versions + uint64(v))) }

func (p *valuePool) record(stamp uint64) []byte { return p.records[stamp>>40&uint64(len(p.records)-1)] }

// AppendValue appends a version of a key's value to dst.
func (s *Set) AppendValue(dst []byte, id ID, v Version) []byte {
	p, stamp, start := &s.values, stampOf(id, v), len(dst)
	if p.kind == JSON {
		dst = append(dst, p.record(stamp)...)
		binary.LittleEndian.PutUint64(dst[start+len(jsonStart):], hexDigits(uint32(stamp)))
		return dst
	}
	dst = binary.LittleEndian.AppendUint64(dst, stamp)
	var next pair
	for len(dst) < start+p.size {
		p.fill(&next, &stamp)
		dst = append(dst, next[:2*pieceBytes]...)
	}
	return dst[:start+p.size]
}

// IsValue reports whether every byte of value is that version of the key's value.
func (s *Set) IsValue(value []byte, id ID, v Version) bool {
	p, stamp := &s.values, stampOf(id, v)
	if p.kind == JSON {
		const rest = len(jsonStart) + stampBytes
		record := p.record(stamp)
		return len(value) == len(record) && string(value[:len(jsonStart)]) == jsonStart &&
			binary.LittleEndian.Uint64(value[len(jsonStart):]) == hexDigits(uint32(stamp)) && bytes.Equal(value[rest:], record[rest:])
	}
	var next pair
	if len(value) != p.size || len(value) < stampBytes {
		return bytes.Equal(value, binary.LittleEndian.AppendUint64(next[:0], stamp)[:min(p.size, stampBytes)]) && len(value) == p.size
	}
	same := binary.LittleEndian.Uint64(value) == stamp
	for value = value[stampBytes:]; same && len(value) > 0; {
		p.fill(&next, &stamp)
		n := min(len(value), 2*pieceBytes)
		same, value = bytes.Equal(value[:n], next[:n]), value[n:]
	}
	return same
}
