package vfs

import (
	"errors"
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// The file's size doubles, by steps between these two.
	minReserveBytes = 64 << 10
	maxReserveBytes = 4 << 20

	// A log reserves ahead no more than the disk's free space divided by this.
	freeSpaceDivisor = 64

	// Zeros are written, and mapped, this far ahead at most. It bounds the pause.
	windowBytes = 256 << 10

	// A longer Write gains less from zeros than it costs to write them.
	maxZeroedWriteBytes = 32 << 10

	// A longer Append is quicker as a system call.
	maxMappedAppendBytes = 64 << 10

	// A store into a mapping dirties a whole folio, up to a window long, and a Sync writes all of
	// it, zeros too. A long Append wastes them as well. So appends are mapped only once this much
	// has followed either, and a window is only a small share of that.
	mapAfterBytes  = 32 << 10
	minWindowBytes = 8 << 10
	windowDivisor  = 16

	// From this size on, another goroutine readies a window, so that no Append waits for it.
	minAheadBytes = 32 << 10
)

var zeros [windowBytes]byte

// osLog keeps its file in three parts: data, zeros that were written, and zeros
// that are only reserved.
//
// Writing zeros first serves both kinds of caller. A Sync of blocks that already
// hold zeros has no metadata to write. And one large write fills the page cache
// several times faster than faults do, which makes the window cheap to map.
type osLog struct {
	file *osFile

	// Offsets in the file.
	runStart int64 // of the short appends since the last sync or long one
	end      int64 // of the data
	zeroed   int64
	reserved int64

	window window
	// next, if not nil, returns the window after this one. Until it has, another goroutine may be
	// changing zeroed and reserved.
	next func() (window, error)

	syncedBeside atomic.Bool // since the last Append
	endAtBeside  int64       // the end when the last such sync was noted
}

// window is a shared mapping of a part of the file, or of none.
type window struct {
	data []byte
	end  int64
}

func (w window) from(offset int64) []byte { return w.data[len(w.data)-int(w.end-offset):] }

func newLog(f *osFile) File { return &osLog{file: f} }

func (l *osLog) Write(p []byte) (int, error) {
	need := l.end + int64(len(p))
	if err := errors.Join(l.unmap(), l.reserve(l.end, need)); err != nil {
		return 0, err
	}
	if need > l.zeroed && len(p) <= maxZeroedWriteBytes {
		if err := l.checkSize(l.end); err != nil {
			return 0, err
		}
		// Each write dirties a whole folio, so those are kept near its size.
		l.zero(l.end, roundUp(need, windowBytes), int64(max(unix.Getpagesize(), 2<<bits.Len(uint(len(p))))))
	}
	return l.write(p)
}

func (l *osLog) write(p []byte) (int, error) {
	n, err := l.file.WriteAt(p, l.end)
	l.end += int64(n)
	return n, err
}

func (l *osLog) Append(p []byte) error {
	if l.syncedBeside.Load() {
		if err := l.noteSyncBeside(); err != nil {
			return err
		}
	}
	for len(p) > 0 {
		if l.end >= l.window.end || len(p) > maxMappedAppendBytes {
			if err := l.moveWindow(len(p)); err != nil {
				return err
			}
			if l.window.data == nil {
				break
			}
		}
		room := l.window.from(l.end)
		if !copyMapped(room, p) {
			// A fault gives no reason, so let a system call try.
			if err := errors.Join(l.unmap(), l.checkSize(l.end)); err != nil {
				return err
			}
			break
		}
		n := min(len(room), len(p))
		l.end, p = l.end+int64(n), p[n:]
	}
	if len(p) == 0 {
		return nil
	}
	_, err := l.write(p)
	return err
}

// moveWindow maps the start of the next n bytes, if that is possible and would pay.
func (l *osLog) moveWindow(n int) (err error) {
	if n > maxMappedAppendBytes {
		l.runStart = l.end + int64(n)
	}
	run := l.end - l.runStart
	if run < mapAfterBytes {
		return errors.Join(l.unmap(), l.checkSize(l.end), l.reserve(l.end, l.end+int64(n)))
	}
	size := min(max(int64(1)<<bits.Len64(uint64(run/windowDivisor))/2, minWindowBytes), windowBytes)
	old := l.window
	if l.next == nil {
		l.window, err = l.newWindow(l.end, size)
	} else {
		l.window, err = l.next()
	}
	if l.next = nil; err != nil || l.window.data == nil || size < minAheadBytes {
		return errors.Join(err, closeMapping(old.data))
	}
	start := l.window.end
	// Should that goroutine find no processor, the writer does its work.
	next := sync.OnceValues(func() (window, error) {
		if err := closeMapping(old.data); err != nil {
			return window{}, err
		}
		return l.newWindow(start, size)
	})
	l.next = next
	go next() //nolint:errcheck // The writer gets the same results.
	return nil
}

// newWindow maps from start, where the data ends or will, to the next multiple of size.
func (l *osLog) newWindow(start, size int64) (window, error) {
	end := roundUp(start+1, size)
	if err := errors.Join(l.checkSize(start), l.reserve(start, end)); err != nil {
		return window{}, err
	}
	if l.zero(start, end, size); l.zeroed < end {
		return window{}, nil
	}
	start = pageStart(start)
	data := newMapping(end-start, func() ([]byte, error) {
		return unix.Mmap(int(l.file.Fd()), start, int(end-start), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	})
	if data == nil {
		return window{}, nil
	}
	advise(data, unix.MADV_POPULATE_WRITE)
	return window{data, end}, nil
}

func (l *osLog) unmap() (err error) {
	var next window
	if l.next != nil {
		next, err = l.next()
	}
	err = errors.Join(err, closeMapping(next.data), closeMapping(l.window.data))
	l.window, l.next = window{}, nil
	return err
}

// reserve tries to reserve from start to end. Where the file system refuses, the plain write
// that follows either works or says why not.
func (l *osLog) reserve(start, end int64) error {
	if end <= l.reserved {
		return nil
	}
	if err := l.checkSize(start); err != nil {
		return err
	}
	size := roundUp(max(end, start+min(start, maxReserveBytes)), minReserveBytes)
	if free, err := freeBytes(l.file.File); err == nil {
		size = min(size, start+free/freeSpaceDivisor)
	}
	if size >= end && reserve(l.file.File, start, size-start) == nil {
		l.reserved = size
	}
	return nil
}

// zero tries to write zeros over what is reserved between two offsets. Each piece becomes one folio.
func (l *osLog) zero(from, upTo, pieceBytes int64) {
	upTo = min(upTo, l.reserved)
	for start := max(l.zeroed, from); start < upTo; start = l.zeroed {
		end := min(roundUp(start+1, pieceBytes), upTo)
		if _, err := l.file.WriteAt(zeros[:end-start], start); err != nil {
			return
		}
		l.zeroed = end
	}
}

func roundUp(n, step int64) int64 { return (n + step - 1) / step * step }

func (l *osLog) checkSize(end int64) error { return l.file.checkSize(max(end, l.reserved)) }
func (l *osLog) Named(name string) error   { return l.file.Named(name) }

func (l *osLog) Truncate(size int64) error {
	if err := errors.Join(l.unmap(), l.file.Truncate(size)); err != nil {
		return err
	}
	l.runStart, l.end, l.zeroed, l.reserved = min(l.runStart, size), size, size, size
	return nil
}

func (l *osLog) Sync() error {
	if err := l.markSynced(); err != nil {
		return err
	}
	return l.file.Sync()
}

func (l *osLog) SyncBeside() error {
	l.syncedBeside.Store(true)
	return l.file.Sync()
}

// noteSyncBeside leaves a busy log its mapping, so that a reader's syncs cost the writer no system calls.
func (l *osLog) noteSyncBeside() error {
	l.syncedBeside.Store(false)
	busy := l.end-l.endAtBeside >= mapAfterBytes
	if l.endAtBeside = l.end; busy {
		l.runStart = max(l.runStart, l.end-minAheadBytes*windowDivisor) // Each sync writes a window whole.
		return nil
	}
	return l.markSynced()
}

func (l *osLog) markSynced() error {
	l.runStart = l.end
	return errors.Join(l.unmap(), l.checkSize(l.end))
}

func (l *osLog) Close() error { return errors.Join(l.unmap(), l.file.Close()) }
