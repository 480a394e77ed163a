package behaviour

import (
	"errors"
	"io"
	"runtime"
	"testing"
	"testing/iotest"

	"github.com/siftkv/sift"
)

func TestValueReaderIsAFileThatOutlivesItsKey(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		for _, n := range []int{0, 1, 5000} {
			ok(t, s.Put(key(n), noise(n, n)))
			l.settle(s)
			snapshot, err := s.NewSnapshot()
			ok(t, err)
			value, err := snapshot.OpenValue(key(n))
			ok(t, errors.Join(err, snapshot.Close(), s.Delete(key(n))))
			s.compact(everything)
			ok(t, iotest.TestReader(value, noise(n, n)))

			p := make([]byte, 1)
			wantError(t, "ReadAt before the start", errorOf(value.ReadAt(p, -1)), sift.ErrInvalid)
			wantError(t, "Seek before the start", errorOf(value.Seek(-1, io.SeekStart)), sift.ErrInvalid)
			wantError(t, "Seek from nowhere", errorOf(value.Seek(0, 7)), sift.ErrInvalid)
			ok(t, value.Close())
			for _, err := range []error{errorOf(value.Read(p)), errorOf(value.ReadAt(p, 0)), errorOf(value.Seek(0, io.SeekStart)), value.Close()} {
				wantError(t, "a call after Close", err, sift.ErrClosed)
			}
		}
	})
}

// Not parallel, since it reads the process's allocation count.
func TestStatAndListCopyNoValue(t *testing.T) {
	s := open(t, sift.Options{InMemory: true})
	ok(t, s.Put(key(1), make([]byte, 2*mib)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	info, err := s.Stat(key(1))
	ok(t, err)
	for listed, err := range s.List(everything) {
		ok(t, err)
		info.ValueBytes += listed.ValueBytes
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > mib || info.ValueBytes != 4*mib {
		t.Errorf("they allocated %d bytes, and found %d", allocated, info.ValueBytes)
	}
}
