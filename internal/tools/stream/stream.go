// Package stream writes and reads a snapshot as a stream of bytes.
package stream

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/tools/frame"
)

// A stream is a base.Header, a preamble frame, any number of record frames and an end frame; see
// frame.HeaderBytes. No payload is empty.
const (
	version1Frame frame.Kind = 1 // what format version 1 had for a preamble
	recordsFrame  frame.Kind = 2 // base.Records, all values, in ascending order across the stream
	endFrame      frame.Kind = 3 // the number of records, in 8 bytes
	preambleFrame frame.Kind = 4 // a Preamble's fields
)

const (
	name             = "snapshot stream" // stands for a file's in errors
	targetFrameBytes = 256 << 10
	maxPayloadBytes  = targetFrameBytes + base.MaxRecordHeaderBytes + base.MaxKeyBytes + base.MaxValueBytes + base.SealBytes
)

var format = frame.Format{File: base.StreamFile, Last: preambleFrame, MaxPayloadBytes: maxPayloadBytes}

// Preamble describes the store that a stream came from.
type Preamble struct {
	Settings base.Settings
	Access   files.Access
}

func (p *Preamble) fields(f *base.Fields) {
	f.Struct(1, "the settings", p.Settings.Fields)
	p.Access.Fields(f)
}

// Writer writes a stream.
type Writer struct {
	*frame.Writer
	records uint64
}

// NewWriter starts a stream.
func NewWriter(out io.Writer, id base.Identity, keys *base.Keys, preamble Preamble) (*Writer, error) {
	w := &Writer{Writer: format.NewWriter(name, out, id, keys)}
	w.Buffer = base.AppendFields(w.Buffer, preamble.fields)
	return w, w.End(preambleFrame)
}

// Add adds a value whose key is after all those added so far.
func (w *Writer) Add(r *base.Record) error {
	w.records++
	if w.Buffer = r.Append(w.Buffer, 0); len(w.Buffer) < targetFrameBytes {
		return nil
	}
	return w.End(recordsFrame)
}

// Finish ends the stream. A reader refuses one that has not been finished.
func (w *Writer) Finish() error {
	if len(w.Payload()) > 0 {
		_ = w.End(recordsFrame) // The next End returns its error.
	}
	w.Buffer = binary.LittleEndian.AppendUint64(w.Buffer, w.records)
	return w.End(endFrame)
}

// Reader reads a stream, and no byte past its end.
type Reader struct {
	Preamble
	frames *frame.Reader
}

// NewReader reads a stream's header and preamble.
func NewReader(in io.Reader, keys *base.Keys) (*Reader, error) {
	frames, err := format.NewReader(name, in)
	if err == nil {
		err = frames.Unlock(keys)
	}
	if err != nil {
		return nil, err
	}
	kind, payload, err := frames.Next()
	switch {
	case err != nil:
		return nil, err
	case kind == version1Frame:
		payload = base.UpgradePreamble(payload)
	case kind != preambleFrame:
		return nil, frames.Corrupt("the preamble is missing")
	}
	r := &Reader{frames: frames}
	if err := base.ParseFields(payload, "the preamble", r.fields); err != nil {
		return nil, frames.Locate(err)
	}
	if !r.Settings.Valid() {
		return nil, frames.Corrupt("malformed settings")
	}
	return r, nil
}

// Records lends each record to use, until that fails. It returns nil only after a sound end frame.
func (r *Reader) Records(use func(*base.Record) error) error {
	var record base.Record
	var last, kept []byte
	for count := uint64(0); ; {
		kind, payload, err := r.frames.Next()
		switch {
		case err != nil:
			return err
		case kind == endFrame && len(payload) == 8 && binary.LittleEndian.Uint64(payload) == count:
			return nil
		case kind != recordsFrame || len(payload) == 0:
			return r.frames.Corrupt("malformed frame")
		}
		for ; len(payload) > 0; count++ {
			size := record.Parse(payload)
			if size == 0 || record.Large || record.Outcome(0) != base.Live || len(record.Key) > base.MaxKeyBytes {
				return r.frames.Corrupt("malformed record")
			}
			if count > 0 && bytes.Compare(last, record.Key) >= 0 {
				return r.frames.Corrupt("keys are out of order")
			}
			last, payload = record.Key, payload[size:]
			if err := use(&record); err != nil {
				return err
			}
		}
		kept = append(kept[:0], last...) // The next frame overwrites this one.
		last = kept
	}
}
