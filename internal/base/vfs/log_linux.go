package vfs

import (
	"errors"
	"math/bits"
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
	// it, zeros too. So appends are mapped only once this much is unsynced, and a window is only
	// a small share of that.
	mapAfterBytes  = 32 << 10
	minWindowBytes = 8 << 10
	windowDivisor  = 16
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
	synced   int64
	end      int64 // of the data
	zeroed   int64
	reserved int64

	window    []byte // nil, or a shared mapping that ends at windowEnd
	windowEnd int64

	syncedBeside atomic.Bool // since the last Append
	endAtBeside  int64       // the end when the last such sync was noted
}

func newLog(f *osFile) File { return &osLog{file: f} }

func (l *osLog) Write(p []byte) (int, error) {
	if err := l.reserve(len(p)); err != nil {
		return 0, err
	}
	if need := l.end + int64(len(p)); need > l.zeroed && len(p) <= maxZeroedWriteBytes {
		if err := l.checkSize(); err != nil {
			return 0, err
		}
		// Each write dirties a whole folio, so those are kept near its size.
		l.zero(roundUp(need, windowBytes), int64(max(unix.Getpagesize(), 2<<bits.Len(uint(len(p))))))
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
	if int64(len(p)) > l.windowEnd-l.end {
		if err := l.moveWindow(len(p)); err != nil {
			return err
		}
	}
	if l.window != nil {
		if copyMapped(l.window[len(l.window)-int(l.windowEnd-l.end):], p) {
			l.end += int64(len(p))
			return nil
		}
		// A fault gives no reason, so let a system call try.
		if err := errors.Join(l.unmap(), l.checkSize()); err != nil {
			return err
		}
	}
	_, err := l.write(p)
	return err
}

// moveWindow maps the next n bytes and more, if that is possible and would pay.
func (l *osLog) moveWindow(n int) error {
	if err := errors.Join(l.unmap(), l.checkSize(), l.reserve(n)); err != nil {
		return err
	}
	need, unsynced := l.end+int64(n), l.end-l.synced
	if n > maxMappedAppendBytes || unsynced < mapAfterBytes {
		return nil
	}
	size := min(max(int64(1)<<bits.Len64(uint64(unsynced/windowDivisor))/2, minWindowBytes), windowBytes)
	l.zero(roundUp(need, size), size)
	start, end := pageStart(l.end), min(l.zeroed, roundUp(need, size))
	if end < need {
		return nil
	}
	l.window = newMapping(end-start, func() ([]byte, error) {
		return unix.Mmap(int(l.file.Fd()), start, int(end-start), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	})
	if l.window != nil {
		l.windowEnd = end
		advise(l.window, unix.MADV_POPULATE_WRITE)
	}
	return nil
}

func (l *osLog) unmap() error {
	window := l.window
	l.window, l.windowEnd = nil, 0
	return closeMapping(window)
}

// reserve tries to reserve the next n bytes. Where the file system refuses, the plain write
// that follows either works or says why not.
func (l *osLog) reserve(n int) error {
	need := l.end + int64(n)
	if need <= l.reserved {
		return nil
	}
	if err := l.checkSize(); err != nil {
		return err
	}
	size := roundUp(max(need, l.end+min(l.end, maxReserveBytes)), minReserveBytes)
	if free, err := freeBytes(l.file.File); err == nil {
		size = min(size, l.end+free/freeSpaceDivisor)
	}
	if size >= need && reserve(l.file.File, l.end, size-l.end) == nil {
		l.reserved = size
	}
	return nil
}

// zero tries to write zeros over what is reserved, up to an offset. Each piece becomes one folio.
func (l *osLog) zero(upTo, pieceBytes int64) {
	upTo = min(upTo, l.reserved)
	for start := max(l.zeroed, l.end); start < upTo; start = l.zeroed {
		end := min(roundUp(start+1, pieceBytes), upTo)
		if _, err := l.file.WriteAt(zeros[:end-start], start); err != nil {
			return
		}
		l.zeroed = end
	}
}

func roundUp(n, step int64) int64 { return (n + step - 1) / step * step }

func (l *osLog) checkSize() error        { return l.file.checkSize(max(l.end, l.reserved)) }
func (l *osLog) Named(name string) error { return l.file.Named(name) }

func (l *osLog) Truncate(size int64) error {
	if err := errors.Join(l.unmap(), l.file.Truncate(size)); err != nil {
		return err
	}
	l.synced, l.end, l.zeroed, l.reserved = min(l.synced, size), size, size, size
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
		return nil
	}
	return l.markSynced()
}

func (l *osLog) markSynced() error {
	l.synced = l.end
	return errors.Join(l.unmap(), l.checkSize())
}

func (l *osLog) Close() error { return errors.Join(l.unmap(), l.file.Close()) }
