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
// much as a cache miss in the engine. Only JSON and long values, which are slow to make, are
// records from a pool with a stamp in them. A block seldom holds a record twice.
type valuePool struct {
	kind    ValueKind
	size    int
	records [][]byte // a power of two of them, or none
	stampAt int
}

const (
	stampBytes = 8
	jsonStart  = `{"id":"`
	// A Half value repeats each piece of noise, as LevelDB's db_bench does.
	pieceBytes = 46 // two of them and the stamp make 100
)

func newValuePool(kind ValueKind, size int) (valuePool, error) {
	const longBytes = 512
	pool := valuePool{kind: kind, size: size}
	if kind != Half && kind != Incompressible && kind != JSON {
		return pool, fmt.Errorf("unknown value kind %q", kind)
	}
	if kind != JSON && size < longBytes {
		return pool, nil
	}
	count := 1024
	for count > 4 && count > (2<<20)/max(size, 1) {
		count /= 2
	}
	r := NewRand(1)
	for range count {
		if record := make([]byte, 0, size); kind == JSON {
			pool.records, pool.stampAt = append(pool.records, appendJSON(record, size, &r)), len(jsonStart)
		} else {
			pool.records = append(pool.records, pool.appendFresh(record, r.Uint64()))
		}
	}
	return pool, nil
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

// record returns a pooled value's record, and its stamp in the form that is written.
func (p *valuePool) record(stamp uint64) ([]byte, uint64) {
	record := p.records[stamp>>40&uint64(len(p.records)-1)]
	if p.kind == JSON {
		return record, hexDigits(uint32(stamp))
	}
	return record, stamp
}

func (p *valuePool) appendFresh(dst []byte, stamp uint64) []byte {
	end := len(dst) + p.size
	dst = binary.LittleEndian.AppendUint64(dst, stamp)
	var next pair
	for len(dst) < end {
		p.fill(&next, &stamp)
		dst = append(dst, next[:2*pieceBytes]...)
	}
	return dst[:end]
}

// AppendValue appends a version of a key's value to dst.
func (s *Set) AppendValue(dst []byte, id ID, v Version) []byte {
	p, start := &s.values, len(dst)
	if p.records == nil {
		return p.appendFresh(dst, stampOf(id, v))
	}
	record, stamp := p.record(stampOf(id, v))
	dst = append(dst, record...)
	binary.LittleEndian.PutUint64(dst[start+p.stampAt:], stamp)
	return dst
}

// IsValue reports whether every byte of value is that version of the key's value.
func (s *Set) IsValue(value []byte, id ID, v Version) bool {
	p, stamp := &s.values, stampOf(id, v)
	if p.records != nil {
		record, stamp := p.record(stamp)
		at, rest := p.stampAt, p.stampAt+stampBytes
		return len(value) == len(record) && bytes.Equal(value[:at], record[:at]) &&
			binary.LittleEndian.Uint64(value[at:]) == stamp && bytes.Equal(value[rest:], record[rest:])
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
