package base

import "encoding/binary"

// Limits on what one write may hold.
const (
	MaxKeyBytes   = 1<<16 - 1
	MaxValueBytes = 256 << 20
	MaxBatchBytes = 1 << 30
)

// Commit numbers a batch. A store's commits count up from 1 without gaps.
type Commit uint64

// Kind says what a record does to its key. Values not listed are reserved.
type Kind uint8

// The kinds of record.
const (
	KindValue       Kind = 1
	KindExpiring    Kind = 2 // a value with an expiry
	KindTombstone   Kind = 3
	KindRangeDelete Kind = 4 // Key is the range's start and Value its end
)

// Record is one write. Batches, memtables and tables all encode it as:
//
//	size     field
//	1        kind; 4 more if the value is a handle
//	uvarint  key length k
//	uvarint  value length v
//	8        expiry, little-endian; only in KindExpiring
//	k        key
//	v        value
type Record struct {
	Key, Value []byte
	Expires    Time
	Kind       Kind
	Large      bool // Value is not the value, but its Handle
}

// largeKinds is what a handle adds to KindValue or KindExpiring on disk.
const largeKinds = 4

// MaxRecordHeaderBytes bounds what a record's encoding adds to its key and value.
const MaxRecordHeaderBytes = 1 + 3 + 5 + 8

// RangeDelete returns the record that deletes r.
func RangeDelete(r Range) Record { return Record{Kind: KindRangeDelete, Key: r.Start, Value: r.End} }

// Range returns what a KindRangeDelete record covers.
func (r *Record) Range() Range { return Range{r.Key, r.Value} }

// Outcome is what becomes of a key, which its newest record alone decides.
type Outcome uint8

// The outcomes. The zero Outcome is that of a key with no record.
const (
	Live Outcome = iota + 1
	Deleted
	RangeDeleted
	Expired
)

// Outcome returns what r, as its key's newest record, makes of the key at the given time.
// Reads and merges both go by it, so a new kind of record needs a case here first.
func (r *Record) Outcome(now Time) Outcome {
	switch r.Kind {
	case KindValue:
		return Live
	case KindExpiring:
		if now < r.Expires {
			return Live
		}
		return Expired
	case KindTombstone:
		return Deleted
	case KindRangeDelete:
		return RangeDeleted
	}
	panic("sift: a record's kind has no outcome")
}

// Append appends the record's encoding, leaving out the key's first skip bytes.
func (r *Record) Append(dst []byte, skip int) []byte {
	return append(r.AppendStart(dst, skip, len(r.Value)), r.Value...)
}

// AppendStart is Append up to a value of the given size.
func (r *Record) AppendStart(dst []byte, skip, valueBytes int) []byte {
	key, kind := r.Key[skip:], byte(r.Kind)
	if r.Large {
		kind += largeKinds
	}
	if len(key)|valueBytes < 0x80 {
		dst = append(dst, kind, byte(len(key)), byte(valueBytes))
	} else {
		dst = append(dst, kind)
		dst = binary.AppendUvarint(dst, uint64(len(key)))
		dst = binary.AppendUvarint(dst, uint64(valueBytes))
	}
	if r.Kind == KindExpiring {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(r.Expires))
	}
	return append(dst, key...)
}

// Parse points r into the record at the start of src. It returns the record's
// length, or 0 if it is malformed.
func (r *Record) Parse(src []byte) int {
	if len(src) < 3 {
		return 0
	}
	keyBytes, valueBytes, at := int(src[1]), int(src[2]), 3
	if keyBytes|valueBytes >= 0x80 {
		if keyBytes, valueBytes, at = parseLongLengths(src); at == 0 {
			return 0
		}
	}
	r.Kind, r.Expires, r.Large = Kind(src[0]), 0, false
	if r.Kind != KindValue {
		if r.Large = r.Kind == largeKinds+KindValue || r.Kind == largeKinds+KindExpiring; r.Large {
			r.Kind -= largeKinds
		}
		if r.Kind == KindExpiring && len(src) >= at+8 {
			r.Expires = Time(binary.LittleEndian.Uint64(src[at:]))
			at += 8
		} else if r.Kind != KindValue && r.Kind != KindTombstone && r.Kind != KindRangeDelete {
			return 0
		}
	}
	mid := at + keyBytes
	end := mid + valueBytes
	if end > len(src) {
		return 0
	}
	r.Key, r.Value = src[at:mid:mid], src[mid:end:end]
	return end
}

func parseLongLengths(src []byte) (keyBytes, valueBytes, end int) {
	if len(src) > 3 && src[1]|src[3] < 0x80 {
		return int(src[1]), int(src[2]&0x7f) | int(src[3])<<7, 4 // as for most values under 16 KiB
	}
	k, n := binary.Uvarint(src[1:])
	// A range's bound may be the successor of the longest key.
	if n <= 0 || k > MaxKeyBytes+1 {
		return 0, 0, 0
	}
	v, m := binary.Uvarint(src[1+n:])
	if m <= 0 || v > MaxValueBytes {
		return 0, 0, 0
	}
	return int(k), int(v), 1 + n + m
}

// Probe tells what one memtable or table did for a point read.
type Probe struct {
	Filtered  bool // a filter was asked
	Passed    bool // and said that the key may be here
	BlockRead bool
	Found     bool // a record decides the key; it may be a tombstone or a range delete
}
