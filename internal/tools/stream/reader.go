package stream

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// name stands for a file's in errors.
const name = "snapshot stream"

// Reader is a merge.Source that can be walked once, forward, from the start. It reads no byte
// past the stream's end.
type Reader struct {
	Preamble

	in          io.Reader
	identity    base.Identity
	cipher      *base.Cipher
	offset      int64
	frameOffset int64
	buffer      []byte
	rest        []byte // of the current frame's records
	ended       bool

	count   uint64
	lastKey []byte
	records [64]base.Record
}

// NewReader reads a stream's header and preamble.
func NewReader(in io.Reader, keys *base.Keys) (*Reader, error) {
	r := &Reader{in: in}
	if err := r.readHeader(keys); err != nil {
		return nil, err
	}
	kind, payload, err := r.frame()
	if err != nil {
		return nil, err
	}
	if kind == version1Frame {
		payload = base.UpgradePreamble(payload)
	} else if kind != preambleFrame {
		return nil, r.corrupt("the preamble is missing")
	}
	if err := base.ParseFields(payload, "the preamble", r.fields); err != nil {
		return nil, base.Locate(name, r.frameOffset, err)
	}
	if !r.Settings.Valid() {
		return nil, r.corrupt("malformed settings")
	}
	r.keepPermissions()
	return r, nil
}

func (r *Reader) readHeader(keys *base.Keys) error {
	if err := r.extend(base.HeaderBytes); err != nil {
		return err
	}
	header, err := base.StreamFile.ParseHeader(name, r.buffer)
	if err == nil && header.Encrypted {
		if err = r.extend(base.HeaderBytes + base.ExtensionLengthBytes); err == nil {
			err = r.extend(base.HeaderBytes + base.ExtensionBytes(r.buffer[base.HeaderBytes:]))
		}
	}
	if r.identity = header.Identity; err == nil {
		_, r.cipher, err = keys.Open(base.StreamFile, name, r.buffer)
	}
	return err
}

func (r *Reader) corrupt(reason string) error { return base.Corrupt(name, r.frameOffset, reason) }

// read returns the next n bytes, which the next call overwrites.
func (r *Reader) read(n int) ([]byte, error) {
	r.buffer = r.buffer[:0]
	err := r.extend(n)
	return r.buffer, err
}

// extend reads until the buffer has n bytes. Memory grows only as they arrive.
func (r *Reader) extend(n int) error {
	const firstBytes = 4 << 10
	for len(r.buffer) < n {
		have := len(r.buffer)
		r.buffer = slices.Grow(r.buffer, min(n-have, max(have, firstBytes)))
		r.buffer = r.buffer[:min(n, cap(r.buffer))]
		got, err := io.ReadFull(r.in, r.buffer[have:])
		r.offset += int64(got)
		if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // ReadFull returns them bare.
			return base.Corrupt(name, r.offset, "the stream is cut short")
		}
		if err != nil {
			return fmt.Errorf("sift: read the snapshot stream: %w", err)
		}
	}
	return nil
}

func (r *Reader) frame() (frameKind, []byte, error) {
	r.frameOffset = r.offset
	h, err := r.read(frameHeaderBytes)
	if err != nil {
		return 0, nil, err
	}
	header := [frameHeaderBytes]byte(h) // The next read overwrites h.
	kind := frameKind(h[base.FrameBytes])
	length, ok := r.identity.CheckFrame(r.frameOffset, h)
	if !ok {
		return 0, nil, r.corrupt("frame checksum mismatch")
	}
	if length == 0 || length > maxPayloadBytes {
		return 0, nil, r.corrupt("malformed frame")
	}
	payload, err := r.read(int(length))
	if err != nil {
		return 0, nil, err
	}
	if !r.identity.CheckPayload(r.frameOffset, header[:], payload) {
		return 0, nil, r.corrupt("frame checksum mismatch")
	}
	if payload, ok = r.cipher.Open(payload, r.frameOffset, header[base.FrameBytes:], payload); !ok {
		return 0, nil, r.corrupt(base.Altered)
	}
	if kind > preambleFrame {
		return 0, nil, base.Locate(name, r.frameOffset, base.Unknown(fmt.Sprintf("frame kind %d", kind)))
	}
	return kind, payload, nil
}

// Next implements merge.Source. It returns no records and no error only after a sound end frame.
func (r *Reader) Next() ([]base.Record, error) {
	if len(r.rest) == 0 && !r.ended {
		kind, payload, err := r.frame()
		switch {
		case err != nil:
			return nil, err
		case kind == recordsFrame:
			r.rest = payload
		case kind == endFrame && len(payload) == 8 && binary.LittleEndian.Uint64(payload) == r.count:
			r.ended = true
		default:
			return nil, r.corrupt("malformed frame")
		}
	}
	last, n := r.lastKey, 0
	for ; n < len(r.records) && len(r.rest) > 0; n++ {
		record := &r.records[n]
		size := record.Parse(r.rest)
		if size == 0 || record.Large || record.Outcome(0) != base.Live || len(record.Key) > base.MaxKeyBytes {
			return nil, r.corrupt("malformed record")
		}
		if r.count > 0 && bytes.Compare(last, record.Key) >= 0 {
			return nil, r.corrupt("keys are out of order")
		}
		last, r.rest = record.Key, r.rest[size:]
		r.count++
	}
	r.lastKey = append(r.lastKey[:0], last...)
	return r.records[:n], nil
}

// Seek implements merge.Source, for the one walk that a stream allows.
func (r *Reader) Seek(base.Range, bool) {}

// HasRangeDeletes implements merge.Source.
func (r *Reader) HasRangeDeletes() bool { return false }

// Deleted implements merge.Source.
func (r *Reader) Deleted([]byte) (base.Range, bool, error) { return base.Range{}, false, nil }
