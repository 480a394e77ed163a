package base

import (
	"encoding/binary"
	"iter"
)

const (
	// LargeValueBytes is the size from which a value is kept apart from its key.
	LargeValueBytes = 4 << 10
	// PieceBytes is how much of a large value is compressed and checked as one.
	PieceBytes = 32 << 10
)

// Handle says where a large value lies. It is encoded as uvarints: the four fields in order,
// and then the stored size of every piece but the last.
type Handle struct {
	File        FileNum
	Offset      int64
	Bytes       int   // of the value
	StoredBytes int64 // of all its pieces, which lie end to end
	sizes       []byte
}

// maxPieceOverhead is more than a piece's header and seal.
const maxPieceOverhead = 128

// AddPiece notes the next piece.
func (h *Handle) AddPiece(bytes, storedBytes int, last bool) {
	if h.Bytes, h.StoredBytes = h.Bytes+bytes, h.StoredBytes+int64(storedBytes); !last {
		h.sizes = binary.AppendUvarint(h.sizes, uint64(storedBytes))
	}
}

// Append appends the handle's encoding.
func (h *Handle) Append(dst []byte) []byte {
	for _, n := range [...]uint64{uint64(h.File), uint64(h.Offset), uint64(h.Bytes), uint64(h.StoredBytes)} {
		dst = binary.AppendUvarint(dst, n)
	}
	return append(dst, h.sizes...)
}

// Handle returns a large record's handle. A malformed one is the zero Handle, which names no file.
func (r *Record) Handle() Handle {
	var fields [4]uint64
	rest := r.Value
	for i := range fields {
		field, n := binary.Uvarint(rest)
		if n <= 0 || field >= 1<<62 {
			return Handle{}
		}
		fields[i], rest = field, rest[n:]
	}
	if fields[2] == 0 || fields[2] > MaxValueBytes || fields[3] > 2*MaxValueBytes {
		return Handle{}
	}
	return Handle{FileNum(fields[0]), int64(fields[1]), int(fields[2]), int64(fields[3]), rest}
}

// IsLarge reports whether the record's value is, or should be, kept apart from its key.
func (r *Record) IsLarge() bool {
	return r.Large || len(r.Value) >= LargeValueBytes && r.Kind != KindRangeDelete
}

// ValueBytes returns the size of the record's value, wherever that lies.
func (r *Record) ValueBytes() int {
	if r.Large {
		return r.Handle().Bytes
	}
	return len(r.Value)
}

// Piece is a part of a large value.
type Piece struct {
	Start, Bytes int // in the value
	Offset       int64
	StoredBytes  int // 0 if the handle is malformed
}

// Pieces yields the pieces in order.
func (h Handle) Pieces() iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		sizes, end := h.sizes, h.Offset+h.StoredBytes
		for p := (Piece{Offset: h.Offset}); p.Start < h.Bytes; p.Start += PieceBytes {
			p.Offset += int64(p.StoredBytes)
			stored := uint64(end - p.Offset)
			if p.Bytes = min(PieceBytes, h.Bytes-p.Start); p.Start+p.Bytes < h.Bytes {
				var n int
				stored, n = binary.Uvarint(sizes)
				sizes = sizes[max(n, 0):]
			}
			if p.StoredBytes = int(stored); stored > PieceBytes+maxPieceOverhead {
				p.StoredBytes = 0
			}
			if !yield(p) {
				return
			}
		}
	}
}
