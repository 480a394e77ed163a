package wal

import (
	"errors"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// A payload larger than this goes to the file without a stop in the buffer.
const maxBufferedBytes = 32 << 10

// Writer appends records to a file. After an error it must not be used again, since
// the file's end is then unknown.
type Writer struct {
	Identity base.Identity
	write    func([]byte) error // for bytes that are about to be synced
	append   func([]byte) error // for those that are not
	file     vfs.File
	size     int64 // buffer included
	buffer   []byte
}

// Create makes a log or manifest and writes its header. Neither that nor its name is
// durable yet. After an error the file may exist.
func Create(fs vfs.FS, kind base.FileKind, path string) (*Writer, error) {
	w := &Writer{Identity: base.NewIdentity(), size: base.HeaderBytes}
	w.write = func(p []byte) error {
		_, err := w.file.Write(p)
		return err
	}
	var err error
	if kind == base.LogFile {
		var log vfs.Log
		if log, err = fs.CreateLog(path); err == nil {
			w.file, w.append = log, log.Append
		}
	} else {
		w.file, err = fs.Create(path)
		w.append = w.write
	}
	if err != nil {
		return nil, err
	}
	if err := w.write(kind.AppendHeader(nil, base.Header{Identity: w.Identity})); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// Add queues a record for the next Flush or Sync.
func (w *Writer) Add(r Record) error {
	w.buffer = r.appendHeader(w.buffer, w.Identity, w.size)
	w.size += int64(RecordHeaderBytes + len(r.Payload))
	if len(w.buffer)+len(r.Payload) <= maxBufferedBytes {
		w.buffer = append(w.buffer, r.Payload...)
		return nil
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return w.append(r.Payload)
}

// Flush hands the queued records to the operating system, where they survive a
// killed process.
func (w *Writer) Flush() error { return w.drain(w.append) }

// Sync makes every record durable.
func (w *Writer) Sync() error {
	if err := w.drain(w.write); err != nil {
		return err
	}
	return w.file.Sync()
}

func (w *Writer) drain(to func([]byte) error) error {
	queued := w.buffer
	if len(queued) == 0 {
		return nil
	}
	w.buffer = queued[:0]
	return to(queued)
}

// Size returns the bytes written or queued.
func (w *Writer) Size() int64 { return w.size }

// Close closes the file without syncing it.
func (w *Writer) Close() error { return w.file.Close() }
