package wal

import (
	"errors"
	"fmt"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

const (
	// A payload larger than this goes to the file without a stop in the buffer.
	maxBufferedBytes = base.PieceBytes
	// The buffer is written out at this size, while it is still in the processor's cache.
	fullBufferBytes = 256 << 10
)

// ErrNoRoom reports that the disk was full, and that every record since the last Flush or
// Sync has been taken back.
var ErrNoRoom = errors.New("sift: no room for the write")

// Writer appends records to a file. After an error other than ErrNoRoom it must not be
// used again, since the file's end is then unknown.
type Writer struct {
	Identity base.Identity
	file     vfs.File
	cipher   *base.Cipher
	clock    *base.Clock // nil unless records have times
	size     int64       // buffer included
	settled  int64       // the size after the last Flush or Sync
	buffer   []byte

	inPieces   bool // the last frame was a piece
	compressed []byte
	handlesEnd int64 // of the pieces of the last record that had any, even if it was taken back
}

// NewWriter starts a log or manifest in an empty file. The header waits for the first Flush or Sync.
func NewWriter(file vfs.File, kind base.FileKind, keys *base.Keys) *Writer {
	return NewTimedWriter(file, kind, keys, nil)
}

// NewTimedWriter is NewWriter for a file whose records tell when they were added, unless clock is nil.
func NewTimedWriter(file vfs.File, kind base.FileKind, keys *base.Keys, clock *base.Clock) *Writer {
	id := base.NewIdentity()
	header, cipher := keys.Begin(kind, base.Header{Identity: id, Timed: clock != nil})
	return &Writer{Identity: id, file: file, cipher: cipher, clock: clock, size: int64(len(header)), buffer: header}
}

// Add queues a record for the next Flush or Sync.
func (w *Writer) Add(r Record) error {
	if w.inPieces {
		w.handlesEnd = w.size
		return w.addFrame(&r, recordAfterPieces)
	}
	return w.addFrame(&r, recordAlone)
}

func (w *Writer) addFrame(r *Record, kind frameKind) error {
	w.inPieces = kind.isPiece()
	start, offset := len(w.buffer), w.size
	if w.clock != nil {
		r.Time = w.clock.Now()
	}
	w.buffer = r.appendHeader(w.buffer, kind, w.clock != nil)
	end, payload := len(w.buffer), r.Payload
	label, buffered := w.buffer[start+lagOffset:], len(payload) <= maxBufferedBytes
	if buffered {
		w.buffer = w.cipher.Seal(w.buffer, offset, label, payload)
		payload = w.buffer[end:]
	} else if w.cipher != nil {
		payload = w.cipher.Seal(nil, offset, label, payload)
	}
	w.Identity.SealFrame(offset, w.buffer[start:end], payload)
	if w.size += int64(end - start + len(payload)); buffered && len(w.buffer) < fullBufferBytes {
		return nil
	}
	err := w.file.Append(w.buffer)
	if w.buffer = w.buffer[:0]; err == nil && !buffered {
		err = w.file.Append(payload)
	}
	return w.takeBackIfFull(err)
}

// Flush hands the queued records to the operating system, where they survive a
// killed process.
func (w *Writer) Flush() error { return w.drain(false) }

// Sync makes every record durable.
func (w *Writer) Sync() error {
	if err := w.drain(true); err != nil {
		return err
	}
	return w.file.Sync()
}

func (w *Writer) drain(syncNext bool) (err error) {
	switch {
	case len(w.buffer) == 0:
	case syncNext:
		_, err = w.file.Write(w.buffer)
	default:
		err = w.file.Append(w.buffer)
	}
	if w.buffer = w.buffer[:0]; err == nil {
		w.settled = w.size
	}
	return w.takeBackIfFull(err)
}

func (w *Writer) takeBackIfFull(cause error) error {
	if cause == nil || !vfs.IsFull(cause) {
		return cause
	}
	// Durably, or a power cut could leave a record that was taken back after one that replaced it.
	if err := errors.Join(w.file.Truncate(w.settled), w.file.Sync()); err != nil {
		return errors.Join(cause, err)
	}
	w.size, w.inPieces = w.settled, false
	return fmt.Errorf("%w: %w", ErrNoRoom, cause)
}

// Size returns the bytes written or queued.
func (w *Writer) Size() int64 { return w.size }

// DataKey returns the data key that the file is encrypted under, or 0.
func (w *Writer) DataKey() base.Identity { return w.cipher.DataKey() }
