// Package frame writes and reads what snapshot streams and backup objects are made of: a base.Header,
// and then frames that are checksummed and, with a key, sealed.
package frame

import (
	"fmt"
	"io"

	"github.com/siftkv/sift/internal/base"
)

// HeaderBytes is the size of what precedes a payload. A frame, little-endian:
//
//	offset  size  field
//	0       12    the checksums and the payload's length n; see base.FrameBytes
//	12      1     kind
//	13      n     payload
//
// A sealed payload's label is its kind, followed by the payload of any earlier frame in clear.
const HeaderBytes = base.FrameBytes + 1

// Kind says what a frame holds.
type Kind uint8

// Format describes one use of frames.
type Format struct {
	File            base.FileKind
	Last            Kind // a greater kind comes from a later release
	MaxPayloadBytes int64
}

// Writer writes frames. After an error it writes nothing, and returns that error again.
type Writer struct {
	// Buffer ends with the open frame's payload, which the caller appends.
	Buffer []byte
	// Written counts the bytes that the destination has taken.
	Written int64

	name     string
	out      io.Writer
	identity base.Identity
	cipher   *base.Cipher
	label    []byte
	start    int // of the open frame, in Buffer
	err      error
}

// NewWriter opens the first frame. name is for errors.
func (f Format) NewWriter(name string, out io.Writer, id base.Identity, keys *base.Keys) *Writer {
	header, cipher := keys.Begin(f.File, base.Header{Identity: id})
	return &Writer{
		Buffer: append(header, make([]byte, HeaderBytes)...),
		name:   name, out: out, identity: id, cipher: cipher, label: []byte{0}, start: len(header),
	}
}

// Payload returns what the open frame has so far.
func (w *Writer) Payload() []byte { return w.Buffer[w.start+HeaderBytes:] }

// End seals and writes the open frame, and opens the next.
func (w *Writer) End(kind Kind) error {
	w.label[0] = byte(kind)
	w.Buffer = w.cipher.Seal(w.Buffer[:w.start+HeaderBytes], w.Written+int64(w.start), w.label, w.Payload())
	return w.write(kind)
}

// EndInClear is End for a frame that can be read without the key. Every later one authenticates it.
func (w *Writer) EndInClear(kind Kind) error {
	w.label = append(w.label, w.Payload()...)
	return w.write(kind)
}

func (w *Writer) write(kind Kind) error {
	if w.err == nil {
		header := w.Buffer[w.start:][:HeaderBytes]
		header[base.FrameBytes] = byte(kind)
		w.identity.SealFrame(w.Written+int64(w.start), header, w.Payload())
		n, err := w.out.Write(w.Buffer)
		if w.Written += int64(n); err == nil && n < len(w.Buffer) {
			err = io.ErrShortWrite
		}
		if err != nil {
			w.err = fmt.Errorf("sift: write %s: %w", w.name, err)
		}
	}
	w.Buffer, w.start = w.Buffer[:HeaderBytes], 0
	return w.err
}
