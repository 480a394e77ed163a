package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// A Tail reads little at first, and more each time that it has used up the last read.
const (
	minReadBytes = 4 << 10
	maxReadBytes = 256 << 10
)

// ErrTakenBack reports that the writer has removed a record which a Tail had passed; see ErrNoRoom.
var ErrTakenBack = errors.New("the writer took a record back")

// Mark is a place in a log, just after a record. The zero Mark is the log's start.
type Mark struct {
	offset, end int64
	sum         uint32
}

func (f *Found) mark() Mark { return Mark{f.Offset, f.end, f.sum} }

// Tail reads a log from front to back while it is being written, by this process or another.
type Tail struct {
	File // its data is the part of the log that was read last
	Mark Mark
	file vfs.Reader

	searched int64 // the offset of the last bad record that nothing vouched for
}

// NewTail checks a log's header. Unless it fails, it takes over the file.
func NewTail(path string, file vfs.Reader, keys *base.Keys) (*Tail, error) {
	return openTail(base.LogFile, path, file, keys, minReadBytes)
}

func openTail(kind base.FileKind, path string, file vfs.Reader, keys *base.Keys, readBytes int64) (*Tail, error) {
	start, err := readUpTo(path, file, make([]byte, readBytes), 0)
	if err != nil {
		return nil, err
	}
	parsed, err := Parse(kind, path, start, keys)
	if err != nil {
		return nil, err
	}
	return &Tail{File: *parsed, file: file}, nil
}

// Close closes the file, which was only read.
func (t *Tail) Close() { _ = t.file.Close() }

// Size returns the size of the file when it was opened.
func (t *Tail) Size() int64 { return t.file.Size() }

// Forget drops what has been read ahead, since the writer may yet have taken it back.
func (t *Tail) Forget() { t.data = t.data[:0] }

// First returns the number of the log's first record, or 0 if there is none yet.
func (t *Tail) First(want base.Commit) (base.Commit, error) {
	found, _, err := t.find(t.Start(), want)
	return found.Number, err
}

// Next passes earlier records, and returns the wanted one if the log has it yet. The payload is good
// until the next call. A bad record is an error only if it is known to have been synced.
func (t *Tail) Next(want base.Commit) (Record, bool, error) {
	for at := max(t.Mark.end, t.Start()); ; {
		found, ok, err := t.find(at, want)
		if !ok || found.Number > want {
			return Record{}, false, err
		}
		if at = found.end; found.kind.isPiece() {
			continue
		}
		if t.Mark = found.mark(); found.Number == want {
			return found.Record, true, nil
		}
	}
}

// find returns the frame at an offset. It has a payload only if it is of the wanted record.
func (t *Tail) find(at int64, want base.Commit) (Found, bool, error) {
	if found, ok := t.parse(at, want); ok {
		return found, true, nil
	}
	found, ok, err := t.reread(at, want)
	if ok || err != nil || t.searched == at || len(t.data) == 0 || t.zerosAt(at) {
		return found, ok, err
	}
	// A write is in progress, or a crash has torn one, or else this is damage.
	vouched, err := t.vouched(at, want)
	if err == nil {
		found, ok, err = t.reread(at, want) // It may have been finished during the search.
	}
	if vouched && !ok && err == nil {
		return found, false, base.Corrupt(t.Path, at, "a record is damaged, though it had been synced")
	}
	if err == nil {
		t.searched = at
	}
	return found, ok, err
}

// zerosAt reports whether the room that a log reserves had begun at an offset when it was read.
func (t *Tail) zerosAt(at int64) bool {
	header, _ := t.split(at)
	return header != nil && len(bytes.Trim(header, "\x00")) == 0
}

// parse looks only at what has been read.
func (t *Tail) parse(at int64, want base.Commit) (found Found, ok bool) {
	if ok = t.parseHeader(at, &found); ok && found.Number == want {
		t.parsePayload(&found)
		ok = found.Intact
	}
	return found, ok
}

func (t *Tail) reread(at int64, want base.Commit) (Found, bool, error) {
	size := int64(minReadBytes)
	if used := at - t.offset; used <= int64(len(t.data)) && !t.zerosAt(at) {
		size = min(max(8*used, size), maxReadBytes)
	}
	err := t.read(at, size)
	found, ok := t.parse(at, want)
	if !ok && err == nil && found.end > at+int64(len(t.data)) {
		err = t.read(at, found.end-at)
		found, ok = t.parse(at, want)
	}
	if err == nil {
		err = t.checkMark()
	}
	if err == nil && found.Altered {
		err = base.Corrupt(t.Path, at, base.Altered)
	}
	if !ok || err != nil {
		return Found{}, false, err
	}
	return found, true, nil
}

// checkMark makes sure that what has just been read follows the same record as before.
func (t *Tail) checkMark() error {
	if t.Mark == (Mark{}) {
		return nil
	}
	sum := make([]byte, 4)
	if _, err := readUpTo(t.Path, t.file, sum, t.Mark.offset); err != nil {
		return err
	}
	if binary.LittleEndian.Uint32(sum) != t.Mark.sum {
		return ErrTakenBack
	}
	return nil
}

// vouched reports whether a record after the offset shows that the wanted one had been synced.
func (t *Tail) vouched(at int64, want base.Commit) (bool, error) {
	if err := t.read(at, max(t.file.Size()-at, maxReadBytes)); err != nil {
		return false, err
	}
	t.used = at + usedBytes(t.data)
	for found := range t.Records() {
		if found.Synced >= want {
			return true, nil
		}
	}
	return false, nil
}

// read replaces the data with as many as there are of size bytes at an offset.
func (t *Tail) read(at, size int64) (err error) {
	if size = min(size, math.MaxInt); int64(cap(t.data)) < size || cap(t.data) > maxReadBytes {
		t.data = make([]byte, size)
	}
	t.offset = at
	t.data, err = readUpTo(t.Path, t.file, t.data[:size], at)
	return err
}

// readUpTo returns as much of room as the file fills.
func readUpTo(path string, file vfs.Reader, room []byte, at int64) ([]byte, error) {
	n, err := file.ReadAt(room, at)
	if err != nil && !errors.Is(err, io.EOF) {
		return room[:n], readError(path, err)
	}
	return room[:n], nil
}
