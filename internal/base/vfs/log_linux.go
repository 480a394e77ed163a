package vfs

import (
	"errors"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"
)

// Sync skips the metadata that reading the bytes back does not need.
func (f osFile) Sync() error {
	for {
		switch err := unix.Fdatasync(int(f.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EINTR):
			return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
		}
	}
}

const (
	// The file's size doubles, by steps between these two.
	minReserveBytes = 64 << 10
	maxReserveBytes = 4 << 20

	// Zeros are written, and mapped, this far ahead at most. It bounds the pause.
	windowBytes = 256 << 10

	// A longer Write gains less from zeros than it costs to write them.
	maxZeroedWriteBytes = 32 << 10

	// A longer Append is quicker as a system call.
	maxMappedAppendBytes = 8 << 10

	// Appends are mapped only once this much is unsynced. A store into a mapping
	// dirties a whole folio, up to a window long, and each Sync would write it all.
	mapAfterBytes = 32 << 10
)

var zeros [windowBytes]byte

// osLog keeps its file in three parts: data, zeros that were written, and zeros
// that are only reserved.
//
// Writing zeros first serves both kinds of caller. A Sync of blocks that already
// hold zeros has no metadata to write. And one large write fills the page cache
// several times faster than faults do, which makes the window cheap to map.
type osLog struct {
	file osFile

	// Offsets in the file.
	synced   int64
	end      int64 // of the data
	zeroed   int64
	reserved int64

	window    []byte // nil, or a shared mapping that ends at windowEnd
	windowEnd int64
}

func newLog(f osFile) Log { return &osLog{file: f} }

func (l *osLog) Write(p []byte) (int, error) {
	if err := l.prepare(len(p), len(p) <= maxZeroedWriteBytes); err != nil {
		return 0, err
	}
	return l.write(p)
}

func (l *osLog) write(p []byte) (int, error) {
	n, err := l.file.WriteAt(p, l.end)
	l.end += int64(n)
	return n, err
}

func (l *osLog) Append(p []byte) error {
	if int64(len(p)) > l.windowEnd-l.end {
		if err := l.moveWindow(len(p)); err != nil {
			return err
		}
		if l.window == nil {
			_, err := l.write(p)
			return err
		}
	}
	if !copyMapped(l.window[len(l.window)-int(l.windowEnd-l.end):], p) {
		return l.fault()
	}
	l.end += int64(len(p))
	return nil
}

// moveWindow maps the next n bytes and more, if that is possible and would pay.
func (l *osLog) moveWindow(n int) error {
	pays := n <= maxMappedAppendBytes && l.end-l.synced >= mapAfterBytes
	if err := errors.Join(l.unmap(), l.checkSize(), l.prepare(n, pays)); err != nil {
		return err
	}
	if !pays || l.zeroed < l.end+int64(n) {
		return nil
	}
	start := pageStart(l.end)
	if l.window = mmap(l.file.File, start, l.zeroed-start, unix.PROT_READ|unix.PROT_WRITE); l.window != nil {
		l.windowEnd = l.zeroed
		advise(l.window, unix.MADV_POPULATE_WRITE)
	}
	return nil
}

func (l *osLog) unmap() error {
	window := l.window
	l.window, l.windowEnd = nil, 0
	return munmap(window)
}

// prepare tries to reserve the next n bytes, and to zero them if asked. Where the
// file system refuses, the plain write that follows either works or says why not.
func (l *osLog) prepare(n int, zero bool) error {
	need := l.end + int64(n)
	if need <= l.zeroed || need <= l.reserved && !zero {
		return nil
	}
	if err := l.checkSize(); err != nil {
		return err
	}
	if need > l.reserved {
		size := roundUp(max(need, l.end+min(l.end, maxReserveBytes)), minReserveBytes)
		if unix.Fallocate(int(l.file.Fd()), 0, l.end, size-l.end) != nil {
			return nil
		}
		l.reserved = size
	}
	for zero && l.zeroed < need {
		start := max(l.zeroed, l.end)
		end := min(roundUp(start+1, windowBytes), l.reserved)
		if _, err := l.file.WriteAt(zeros[:end-start], start); err != nil {
			break
		}
		l.zeroed = end
	}
	return nil
}

func roundUp(n, step int64) int64 { return (n + step - 1) / step * step }

// checkSize notices a file that was truncated under us. Growing it again would
// hide the loss behind zeros.
func (l *osLog) checkSize() error {
	size, err := l.file.Seek(0, io.SeekEnd)
	if err == nil && size < max(l.end, l.reserved) {
		return l.fault()
	}
	return err
}

func (l *osLog) fault() error {
	return &fs.PathError{Op: "write", Path: l.file.Name(), Err: errFault}
}

func (l *osLog) Sync() error {
	if err := errors.Join(l.unmap(), l.checkSize()); err != nil {
		return err
	}
	l.synced = l.end
	return l.file.Sync()
}

func (l *osLog) Close() error { return errors.Join(l.unmap(), l.file.Close()) }
