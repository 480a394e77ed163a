package stream

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/siftkv/sift/internal/base"
)

// Writer writes a stream. After an error it must not be used again.
type Writer struct {
	// Written counts the bytes that the destination has taken.
	Written int64

	out      io.Writer
	identity base.Identity
	cipher   *base.Cipher
	records  uint64
	buffer   []byte
	frame    int // where the open frame starts in buffer
}

// NewWriter starts a stream.
func NewWriter(out io.Writer, id base.Identity, keys *base.Keys, preamble Preamble) *Writer {
	w := &Writer{out: out, identity: id}
	w.buffer, w.cipher = keys.Begin(base.StreamFile, base.Header{Identity: id})
	w.begin()
	preamble.keepPermissions()
	w.buffer = base.AppendFields(w.buffer, preamble.fields)
	w.end(preambleFrame)
	w.begin()
	return w
}

func (w *Writer) begin() {
	w.frame = len(w.buffer)
	w.buffer = append(w.buffer, make([]byte, frameHeaderBytes)...)
}

func (w *Writer) end(kind frameKind) {
	offset, payload := w.Written+int64(w.frame), w.frame+frameHeaderBytes
	w.buffer = w.cipher.Seal(w.buffer[:payload], offset, []byte{byte(kind)}, w.buffer[payload:])
	seal(w.buffer[w.frame:], kind, w.identity, offset)
}

// Add adds a value whose key is after all those added so far.
func (w *Writer) Add(r *base.Record) error {
	w.records++
	if w.buffer = r.Append(w.buffer, 0); len(w.buffer) < targetFrameBytes {
		return nil
	}
	w.end(recordsFrame)
	err := w.flush()
	w.begin()
	return err
}

// Finish ends the stream. A reader refuses one that has not been finished.
func (w *Writer) Finish() error {
	if len(w.buffer) > w.frame+frameHeaderBytes {
		w.end(recordsFrame)
		w.begin()
	}
	w.buffer = binary.LittleEndian.AppendUint64(w.buffer, w.records)
	w.end(endFrame)
	return w.flush()
}

func (w *Writer) flush() error {
	n, err := w.out.Write(w.buffer)
	if err == nil && n < len(w.buffer) {
		err = io.ErrShortWrite
	}
	w.Written, w.buffer = w.Written+int64(n), w.buffer[:0]
	if err != nil {
		return fmt.Errorf("sift: write the snapshot stream: %w", err)
	}
	return nil
}
