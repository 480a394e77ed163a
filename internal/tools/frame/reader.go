package frame

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// Reader reads frames, and no byte past the last that it is asked for. A payload is good until the
// next call.
type Reader struct {
	Name     string // for errors
	Identity base.Identity

	format        Format
	in            io.Reader
	header, label []byte
	cipher        *base.Cipher
	start, offset int64 // of the last frame, and of the next byte
	buffer        []byte
}

// NewReader reads the header.
func (f Format) NewReader(name string, in io.Reader) (*Reader, error) {
	r := &Reader{Name: name, format: f, in: in, label: []byte{0}}
	if err := r.fill(base.HeaderBytes); err != nil {
		return nil, err
	}
	h, err := f.File.ParseHeader(name, r.buffer)
	if err == nil && h.Encrypted {
		if err = r.fill(base.HeaderBytes + base.ExtensionLengthBytes); err == nil {
			err = r.fill(base.HeaderBytes + base.ExtensionBytes(r.buffer[base.HeaderBytes:]))
		}
		if err == nil && !h.Identity.CheckExtension(r.buffer[base.HeaderBytes:]) {
			err = r.Corrupt("header checksum mismatch")
		}
	}
	r.Identity, r.header = h.Identity, bytes.Clone(r.buffer)
	return r, err
}

// Unlock makes Next open sealed payloads. Until then it checks frames against their checksums alone.
func (r *Reader) Unlock(keys *base.Keys) (err error) {
	_, r.cipher, err = keys.Open(r.format.File, r.Name, r.header)
	return err
}

// Corrupt reports damage in the last frame.
func (r *Reader) Corrupt(reason string) error { return base.Corrupt(r.Name, r.start, reason) }

// Locate is base.Locate for the last frame.
func (r *Reader) Locate(err error) error { return base.Locate(r.Name, r.start, err) }

// fill reads until the buffer has n bytes. Memory grows only as they arrive.
func (r *Reader) fill(n int) error {
	const firstBytes = 4 << 10
	for have := len(r.buffer); have < n; have = len(r.buffer) {
		r.buffer = slices.Grow(r.buffer, min(n-have, max(have, firstBytes)))
		r.buffer = r.buffer[:min(n, cap(r.buffer))]
		got, err := io.ReadFull(r.in, r.buffer[have:])
		if r.offset += int64(got); err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // ReadFull returns them bare.
			return base.Corrupt(r.Name, r.offset, "it is cut short")
		} else if err != nil {
			return fmt.Errorf("sift: read %s: %w", r.Name, err)
		}
	}
	return nil
}

// NextInClear returns a frame that Writer.EndInClear wrote. It must come before Unlock.
func (r *Reader) NextInClear() (Kind, []byte, error) {
	kind, payload, err := r.Next()
	r.label = append(r.label, payload...)
	return kind, payload, err
}

// Next returns the next frame.
func (r *Reader) Next() (Kind, []byte, error) {
	r.start, r.buffer = r.offset, r.buffer[:0]
	if err := r.fill(HeaderBytes); err != nil {
		return 0, nil, err
	}
	length, ok := r.Identity.CheckFrame(r.start, r.buffer)
	if ok && length > r.format.MaxPayloadBytes {
		return 0, nil, r.Corrupt("malformed frame")
	} else if ok {
		if err := r.fill(HeaderBytes + int(length)); err != nil {
			return 0, nil, err
		}
	}
	kind, payload := Kind(r.buffer[base.FrameBytes]), r.buffer[HeaderBytes:]
	if !ok || !r.Identity.CheckPayload(r.start, r.buffer, payload) {
		return 0, nil, r.Corrupt("frame checksum mismatch")
	}
	r.label[0] = byte(kind)
	if payload, ok = r.cipher.Open(payload, r.start, r.label, payload); !ok {
		return 0, nil, r.Corrupt(base.Altered)
	}
	if kind > r.format.Last {
		return 0, nil, r.Locate(base.Unknown(fmt.Sprintf("frame kind %d", kind)))
	}
	return kind, payload, nil
}
