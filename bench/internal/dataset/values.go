package dataset

import (
	"bytes"
	"encoding/binary"
	"fmt"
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

// A value is one of the pool's records, with a stamp of its key and version on it.
// The pool is large enough that a block seldom holds a record twice.
type valuePool struct {
	records [][]byte // a power of two of them
	text    bool
}

const (
	stampBytes = 8
	jsonStart  = `{"id":"`
)

func newValuePool(kind ValueKind, size int) (valuePool, error) {
	var appendRecord func(dst []byte, size int, r *Rand) []byte
	switch kind {
	case Half:
		appendRecord = appendHalf
	case Incompressible:
		appendRecord = appendNoise
	case JSON:
		appendRecord = appendJSON
	default:
		return valuePool{}, fmt.Errorf("unknown value kind %q", kind)
	}
	count := 4096
	for count > 4 && count > (2<<20)/max(size, 1) {
		count /= 2
	}
	pool := valuePool{records: make([][]byte, count), text: kind == JSON}
	r := NewRand(1)
	for i := range pool.records {
		pool.records[i] = appendRecord(make([]byte, 0, size), size, &r)
	}
	return pool, nil
}

func appendNoise(dst []byte, size int, r *Rand) []byte {
	for range size {
		dst = append(dst, byte(r.Uint64()))
	}
	return dst
}

// appendHalf writes each piece of noise twice, as LevelDB's db_bench does.
func appendHalf(dst []byte, size int, r *Rand) []byte {
	const pieceBytes = 46 // two of them and the stamp make 100
	dst = appendNoise(dst, stampBytes, r)
	for len(dst) < size {
		dst = appendNoise(dst, pieceBytes, r)
		dst = append(dst, dst[len(dst)-pieceBytes:]...)
	}
	return dst[:size]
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

// recipe returns a value's record, its stamp, and where the stamp goes.
func (p *valuePool) recipe(id ID, v Version) (record []byte, stamp uint64, at int) {
	stamp = mix(^(uint64(id)*Versions + uint64(v)))
	record = p.records[stamp>>40&uint64(len(p.records)-1)]
	if p.text {
		return record, hexDigits(uint32(stamp)), len(jsonStart)
	}
	return record, stamp, 0
}

// AppendValue appends a version of a key's value to dst.
func (s *Set) AppendValue(dst []byte, id ID, v Version) []byte {
	record, stamp, at := s.values.recipe(id, v)
	start := len(dst)
	dst = append(dst, record...)
	if len(record) >= stampBytes {
		binary.LittleEndian.PutUint64(dst[start+at:], stamp)
	}
	return dst
}

// IsValue reports whether every byte of value is that version of the key's value.
func (s *Set) IsValue(value []byte, id ID, v Version) bool {
	record, stamp, at := s.values.recipe(id, v)
	if len(value) < at+stampBytes || len(record) < stampBytes {
		return bytes.Equal(value, record)
	}
	return binary.LittleEndian.Uint64(value[at:]) == stamp &&
		bytes.Equal(value[at+stampBytes:], record[at+stampBytes:]) &&
		(at == 0 || string(value[:len(jsonStart)]) == jsonStart)
}
