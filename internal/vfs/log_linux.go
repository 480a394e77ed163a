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
	minReserveBytes = 64 << 10
	maxReserveBytes = 4 << 20
	maxWindowBytes  = 256 << 10
)

// osLog appends through a window of the file that is mapped into memory.
type osLog struct {
	file     osFile
	end      int64 // of the bytes written
	reserved int64 // the file's size, zeros included

	window    []byte
	windowEnd int64
}

func newLog(f osFile) Log { return &osLog{file: f} }

func (l *osLog) Write(p []byte) (int, error) {
	if err := l.reserve(l.end + int64(len(p))); err != nil {
		return 0, err
	}
	n, err := l.file.WriteAt(p, l.end)
	l.end += int64(n)
	return n, err
}

func (l *osLog) Append(p []byte) error {
	if int64(len(p)) > l.windowEnd-l.end {
		if err := l.slide(len(p)); err != nil {
			return err
		}
		if l.window == nil {
			_, err := l.Write(p)
			return err
		}
	}
	if !copyMapped(l.window[len(l.window)-int(l.windowEnd-l.end):], p) {
		return &fs.PathError{Op: "write", Path: l.file.Name(), Err: errFault}
	}
	l.end += int64(len(p))
	return nil
}

func (l *osLog) slide(n int) error {
	if err := l.unmap(); err != nil || n > maxWindowBytes/4 {
		return err
	}
	need := l.end + int64(n)
	if err := l.reserve(need); err != nil || l.reserved < need {
		return err
	}
	start := pageStart(l.end)
	end := min(l.reserved, start+maxWindowBytes)
	if l.window = mmap(l.file.File, start, end-start, unix.PROT_READ|unix.PROT_WRITE); l.window != nil {
		l.windowEnd = end
		advise(l.window, unix.MADV_POPULATE_WRITE)
	}
	return nil
}

func (l *osLog) unmap() error {
	window := l.window
	l.window, l.windowEnd = nil, 0
	return munmap(window)
}

func (l *osLog) reserve(need int64) error {
	if need <= l.reserved {
		return nil
	}
	if err := l.checkSize(); err != nil {
		return err
	}
	size := pageStart(need + min(max(need, minReserveBytes), maxReserveBytes))
	if unix.Fallocate(int(l.file.Fd()), 0, l.end, size-l.end) == nil {
		l.reserved = size
	}
	return nil
}

func (l *osLog) checkSize() error {
	size, err := l.file.Seek(0, io.SeekEnd)
	if err == nil && size < max(l.end, l.reserved) {
		err = &fs.PathError{Op: "write", Path: l.file.Name(), Err: errFault}
	}
	return err
}

func (l *osLog) Sync() error {
	if err := l.checkSize(); err != nil {
		return err
	}
	return l.file.Sync()
}

func (l *osLog) Close() error { return errors.Join(l.unmap(), l.file.Close()) }
