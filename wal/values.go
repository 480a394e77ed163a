package wal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/golang/snappy"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
	"github.com/siftkv/sift/internal/base/vfs"
)

// A large value is written as pieces, ahead of the record that has its handle. A piece is a frame
// like a record's, so a log can be kept as a value file, and a value file is a log of pieces alone.
// A piece whose payload is shorter than its part of the value is compressed with Snappy.

// TakesValues reports false where pieces were taken back. A reader in another process may still
// have their handles, which must lead to an error and not to other values.
func (w *Writer) TakesValues() bool { return w.size >= w.handlesEnd }

// AddValue queues the pieces of r's payload, for a record to come that has r's numbers. It returns
// a handle that lacks only the file's number.
func (w *Writer) AddValue(r Record, compress bool) (base.Handle, error) {
	h, value := base.Handle{Offset: w.size}, r.Payload
	for piece := range slices.Chunk(value, base.PieceBytes) {
		r.Payload = piece
		if compress {
			w.compressed = snappy.Encode(w.compressed[:cap(w.compressed)], piece)
			// A saving of under an eighth is not worth decompressing for.
			if len(w.compressed) < len(piece)-len(piece)/8 {
				r.Payload = w.compressed
			}
		}
		if err := w.addPiece(&h, &r, len(piece), len(value)); err != nil {
			return h, err
		}
	}
	return h, nil
}

// CopyValue is AddValue for a value file, of a value in another. It checks each piece, and expands none.
func (w *Writer) CopyValue(from *Values, source base.Handle) (base.Handle, error) {
	h, s := base.Handle{Offset: w.size}, scratches.Get().(*scratch)
	defer scratches.Put(s)
	for p := range source.Pieces() {
		from.prefetch(source, p, source.Bytes)
		stored, err := from.stored(p, s.payload[:], s)
		if err == nil {
			err = w.addPiece(&h, &Record{Number: 1, Payload: stored}, p.Bytes, source.Bytes)
		}
		if err != nil {
			return h, err
		}
	}
	return h, nil
}

func (w *Writer) addPiece(h *base.Handle, r *Record, size, valueBytes int) error {
	start, kind := w.size, firstPiece
	if w.inPieces {
		kind = laterPiece
	}
	if err := w.addFrame(r, kind); err != nil {
		return err
	}
	h.AddPiece(size, int(w.size-start), h.Bytes+size == valueBytes)
	return nil
}

// Values reads the large values of a log or a value file. It is safe for concurrent use.
type Values struct {
	Head
	file vfs.Reader
	cold vfs.ColdFile // the same, if it is mapped; the system reads ahead of any other
}

// OpenValues checks a file's header. The caller must keep the file open.
func OpenValues(kind base.FileKind, path string, file vfs.Reader, keys *base.Keys) (*Values, error) {
	const maxFileHeaderBytes = 256
	t, err := openTail(kind, path, file, keys, min(maxFileHeaderBytes, file.Size()))
	if err != nil {
		return nil, err
	}
	return t.Values(), nil
}

func (h Head) valuesIn(file vfs.Reader) *Values {
	cold, _ := file.(vfs.ColdFile)
	return &Values{h, file, cold}
}

// Values reads the values in the file's contents.
func (f *File) Values() *Values { return f.valuesIn(contents(f.data)) }

// Values reads the values in the log.
func (t *Tail) Values() *Values { return t.valuesIn(t.file) }

type contents []byte

func (contents) Prefetch(_, _ int64) {}
func (contents) Close() error        { return nil }
func (c contents) Size() int64       { return int64(len(c)) }

func (c contents) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(c).ReadAt(p, offset)
}

type scratch struct {
	header  [RecordHeaderBytes + timeBytes]byte
	payload [2 * base.PieceBytes]byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// Read fills dst with a value's bytes from start on. Both ends must be those of pieces.
func (v *Values) Read(dst []byte, h base.Handle, start int) error {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	for p := range h.Pieces() {
		if p.Start >= start+len(dst) {
			break
		} else if p.Start < start {
			continue
		}
		v.prefetch(h, p, start+len(dst))
		part, room := dst[p.Start-start:][:p.Bytes], s.payload[:]
		if p.StoredBytes == headerBytes(v.Timed)+p.Bytes && v.Cipher == nil {
			room = part // It is stored as it is.
		}
		stored, err := v.stored(p, room, s)
		if err != nil {
			return err
		}
		if len(stored) == len(part) {
			copy(part, stored) // which is free if they are one
		} else if !expand(part, stored) {
			return base.Corrupt(v.Path, p.Offset, "malformed piece of a value")
		}
	}
	return nil
}

func expand(dst, compressed []byte) bool {
	n, err := snappy.DecodedLen(compressed)
	if err == nil && n == len(dst) {
		_, err = snappy.Decode(dst, compressed)
	}
	return err == nil && n == len(dst)
}

// aheadBytes is how much one hint asks the disk for.
const aheadBytes = 256 << 10

// Cold reports whether reads seem to be going to the disk.
func (v *Values) Cold() bool { return v.cold != nil && v.cold.Cold() }

// Prefetch starts the first part of a value on its way from the disk, or from memory.
func (v *Values) Prefetch(h base.Handle) {
	if v.Cold() {
		v.cold.Hint(h.Offset, min(h.StoredBytes, aheadBytes))
	} else {
		v.file.Prefetch(h.Offset, min(h.StoredBytes, cpu.MaxPrefetchBytes))
	}
}

// PrefetchAll starts the whole file on its way from the disk.
func (v *Values) PrefetchAll() {
	for at := int64(0); at < v.Size(); at += aheadBytes {
		v.file.Prefetch(at, aheadBytes)
	}
}

// Size returns the size of the file.
func (v *Values) Size() int64 { return v.file.Size() }

// prefetch keeps the disk ahead of a read that has reached p and goes on to the given end.
func (v *Values) prefetch(h base.Handle, p base.Piece, end int) {
	if p.Start%aheadBytes != 0 || end-p.Start <= base.PieceBytes || !v.Cold() {
		return
	}
	stop := p.Offset + min(h.Offset+h.StoredBytes-p.Offset, int64(end-p.Start+base.PieceBytes))
	if p.Start == 0 {
		v.cold.Hint(p.Offset, min(stop-p.Offset, aheadBytes))
	}
	if next := p.Offset + aheadBytes; next < stop {
		v.cold.Hint(next, min(stop-next, aheadBytes))
	}
}

// stored checks a piece, and returns its payload in room.
func (v *Values) stored(p base.Piece, room []byte, s *scratch) ([]byte, error) {
	header := s.header[:headerBytes(v.Timed)]
	if p.StoredBytes <= len(header) {
		return nil, base.Corrupt(v.Path, p.Offset, "malformed handle of a value")
	}
	// The payload first, since a disk then brings the header's page along.
	payload := room[:p.StoredBytes-len(header)]
	sum, err := v.readSummed(payload, p.Offset+int64(len(header)), v.Identity.Seed(p.Offset))
	if err == nil {
		_, err = v.file.ReadAt(header, p.Offset)
	}
	if errors.Is(err, io.EOF) {
		return nil, base.Corrupt(v.Path, p.Offset, "the file ends within a value")
	} else if err != nil {
		return nil, readError(v.Path, err)
	}
	length, ok := v.Identity.CheckFrame(p.Offset, header)
	if !ok || length != int64(len(payload)) || !frameKind(header[kindOffset]).isPiece() || base.PayloadSum(header) != sum {
		return nil, base.Corrupt(v.Path, p.Offset, "checksum mismatch in a value")
	}
	if payload, ok = v.Cipher.Open(payload, p.Offset, header[lagOffset:], payload); !ok {
		return nil, base.Corrupt(v.Path, p.Offset, base.Altered)
	}
	return payload, nil
}

// readSummed fills dst and extends a checksum with it. From a mapping in memory it goes in steps,
// so that the processor fetches each while it sums the one before.
func (v *Values) readSummed(dst []byte, offset int64, sum uint32) (uint32, error) {
	step := len(dst)
	if v.cold != nil && !v.cold.Cold() {
		step = cpu.MaxPrefetchBytes
	}
	for part := range slices.Chunk(dst, step) {
		if _, err := v.file.ReadAt(part, offset); err != nil {
			return 0, err
		}
		if offset += int64(len(part)); len(part) == step && step < len(dst) {
			v.file.Prefetch(offset, int64(step))
		}
		sum = base.Extend(sum, part)
	}
	return sum, nil
}

// Check reads the first size bytes of the file, which must be sound frames from end to end.
func (v *Values) Check(ctx context.Context, size int64) error {
	t := &Tail{File: File{Head: v.Head}, file: v.file}
	for at, readTo := t.Start(), int64(0); at < size; {
		var found Found
		if t.parseHeader(at, &found) {
			t.parsePayload(&found)
		}
		switch needed := max(min(found.end, size), at+maxReadBytes); {
		case found.Intact:
			at = found.end
		case found.Altered:
			return base.Corrupt(v.Path, at, base.Altered)
		case needed <= readTo:
			return base.Corrupt(v.Path, at, "checksum mismatch in a value file")
		default: // It may only be that the frame has not been read to its end.
			v.file.Prefetch(at+maxReadBytes, maxReadBytes)
			if err := cmp.Or(ctx.Err(), t.read(at, needed-at)); err != nil {
				return err
			}
			readTo = needed
		}
	}
	return nil
}

// Inflate returns a valid batch with its large values in place of their handles.
func (v *Values) Inflate(batch []byte) ([]byte, error) {
	var r base.Record
	size, large := 0, false
	for rest := batch; len(rest) > 0; size += base.MaxRecordHeaderBytes + len(r.Key) + r.ValueBytes() {
		rest, large = rest[r.Parse(rest):], large || r.Large
	}
	if !large {
		return batch, nil
	}
	whole := make([]byte, 0, size)
	for len(batch) > 0 {
		n := r.Parse(batch)
		if !r.Large {
			whole, batch = append(whole, batch[:n]...), batch[n:]
			continue
		}
		h := r.Handle()
		r.Large, batch = false, batch[n:]
		whole = r.AppendStart(whole, 0, h.Bytes)
		if err := v.Read(whole[len(whole):][:h.Bytes], h, 0); err != nil {
			return nil, err
		}
		whole = whole[:len(whole)+h.Bytes]
	}
	return whole, nil
}
