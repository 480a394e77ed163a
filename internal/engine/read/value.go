package read

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/wal"
)

// Found is a live record whose value may be large, and not yet fetched. It is lent.
type Found struct {
	*base.Record
	values files.Values
}

// AppendValue appends the value to dst. With an error it returns dst.
func (f Found) AppendValue(dst []byte) ([]byte, error) {
	if !f.Large {
		return append(dst, f.Value...), nil
	}
	h := f.Handle()
	file, err := f.values.Open(h)
	if err != nil {
		return dst, err
	}
	var whole []byte
	if cap(dst) == 0 {
		whole = make([]byte, h.Bytes) // Grow would round a large size up.
	} else {
		whole = slices.Grow(dst, h.Bytes)[:len(dst)+h.Bytes]
	}
	if err := file.Read(whole[len(dst):], h, 0); err != nil {
		return dst, err
	}
	return whole, nil
}

// fetch returns the record with its value itself, in room.
func (f Found) fetch(room []byte) (whole base.Record, err error) {
	whole = *f.Record
	whole.Value, err = f.AppendValue(room[:0])
	whole.Large = false
	return whole, err
}

// Found returns the current record, for a caller that fetches every value on its way.
func (c *Cursor) Found() Found {
	found := Found{c.Record, c.walker.frame.view.Tree.Values}
	if c.Record.Large && c.walker.yielded > 1 {
		c.walker.readAhead(found)
	}
	return found
}

// hinted is how far a source's values have been asked for, in records before the end of its batch.
type hinted struct{ current, last int }

// readAhead asks for the next value, and from a disk for as many as the walk has already used.
// Neighbouring keys' values may lie anywhere, so a scan would otherwise wait for each in turn.
func (w *walker) readAhead(current Found) {
	const maxValues, maxBytes = 32, 2 << 20
	h, depth := current.Handle(), 1
	if file, err := current.values.Open(h); err == nil && file.Cold() {
		depth = max(int(min(w.yielded, maxValues, maxBytes/max(h.StoredBytes, 1)))/len(w.sources), 1)
		w.noteColdValue(file, h)
	}
	for len(w.hinted) < len(w.sources) {
		w.hinted = append(w.hinted, hinted{})
	}
	following, done := w.iter.Following(), &w.hinted[w.iter.Source()]
	if len(following) >= done.current { // It is another batch.
		done.last = len(following)
	}
	done.current, done.last = len(following), min(done.last, len(following))
	for ; done.last > max(len(following)-depth, 0); done.last-- {
		if next := &following[len(following)-done.last]; next.Large {
			h := next.Handle()
			if file, err := current.values.Open(h); err == nil {
				file.Prefetch(h)
			}
		}
	}
}

// noteColdValue reads a file whole once the walk's scattered reads of it have cost as much.
func (w *walker) noteColdValue(file *wal.Values, h base.Handle) {
	const requestBytes = 64 << 10 // A disk reads about this much in the time that one more request takes.
	if h.StoredBytes > requestBytes/2 {
		return
	}
	if w.coldValues == nil {
		w.coldValues = map[base.FileNum]int64{}
	}
	if w.coldValues[h.File]++; w.coldValues[h.File] == file.Size()/requestBytes+1 {
		file.PrefetchAll()
	}
}

// Fetch, after a move that found a record, puts a large value in place of its handle. It reports
// false if that fails, which stops the cursor.
func (c *Cursor) Fetch() bool { return !c.Record.Large || c.fetch() }

func (c *Cursor) fetch() bool {
	w := c.walker
	if w.fetched, c.err = c.Found().fetch(w.fetched.Value); c.err != nil {
		c.Record = nil
		return false
	}
	c.Record = &w.fetched
	return true
}

// Value reads parts of one value. It is safe for concurrent use.
type Value struct {
	small   *bytes.Reader
	file    *files.ValueFile
	values  *wal.Values
	handle  base.Handle
	cleanup runtime.Cleanup

	using sync.RWMutex // keeps Close from unmapping the file under a read
	mu    sync.Mutex
	piece []byte // the last one of which only a part was wanted
	start int    // of that piece
}

// Open returns a reader of the value, which keeps its file until Close.
func (f Found) Open() (v *Value, err error) {
	own := base.Record{Value: bytes.Clone(f.Value)}
	if !f.Large {
		return &Value{small: bytes.NewReader(own.Value)}, nil
	}
	v = &Value{handle: own.Handle()}
	if v.file, err = f.values.File(v.handle); err == nil {
		v.values, err = v.file.Values()
	}
	if err != nil {
		return nil, err
	}
	if v.file.Retain(); !inBubble() {
		v.cleanup = runtime.AddCleanup(v, (*files.ValueFile).Release, v.file)
	}
	return v, nil
}

// ReadAt implements io.ReaderAt, for an offset that is not negative.
func (v *Value) ReadAt(p []byte, offset int64) (n int, err error) {
	if v.small != nil {
		return v.small.ReadAt(p, offset)
	}
	v.using.RLock()
	defer v.using.RUnlock()
	if v.file == nil {
		return 0, base.ErrClosed
	}
	size := v.handle.Bytes
	for at := int(min(offset, int64(size))); n < len(p) && err == nil; {
		read := min(len(p)-n, size-at)
		if at+read < size {
			read -= (at + read) % base.PieceBytes
		}
		switch {
		case at == size:
			return n, io.EOF
		case at%base.PieceBytes == 0 && read > 0:
			err = v.values.Read(p[n:n+read], v.handle, at)
		default:
			read, err = v.readPart(p[n:], at)
		}
		if err == nil {
			n, at = n+read, at+read
		}
	}
	return n, err
}

// readPart copies from one piece, which it keeps for the next small read.
func (v *Value) readPart(p []byte, at int) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if start := at - at%base.PieceBytes; len(v.piece) == 0 || v.start != start {
		size := min(base.PieceBytes, v.handle.Bytes-start)
		v.piece, v.start = slices.Grow(v.piece[:0], size), start
		if err := v.values.Read(v.piece[:size], v.handle, start); err != nil {
			return 0, err
		}
		v.piece = v.piece[:size]
	}
	return copy(p, v.piece[at-v.start:]), nil
}

// Close lets go of the value's file. It must be called at most once.
func (v *Value) Close() {
	v.using.Lock()
	defer v.using.Unlock()
	if v.file != nil {
		v.cleanup.Stop()
		v.file.Release()
		v.file = nil
	}
}
