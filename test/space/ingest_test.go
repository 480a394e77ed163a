package space

import (
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

func (s *store) ingest(ids []int) error {
	first := s.written + 1
	s.written += uint64(len(ids))
	err := s.Ingest(s.t.Context(), func(yield func(sift.Entry, error) bool) {
		for n, i := range ids {
			if !yield(sift.Entry{Key: key(i), Value: s.value(first + uint64(n))}, nil) {
				return
			}
		}
	})
	for n, i := range ids {
		if err == nil {
			s.versions[i] = first + uint64(n)
		}
	}
	return err
}

func TestAnIngestThatDoesNotFitTheDiskGivesAllItsSpaceBack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		for _, sorted := range []bool{false, true} {
			disk := faultfs.New()
			disk.SetCapacity(2 * mib)
			s := openSimulated(t, disk, sift.Options{NoSync: true, MemtableBytes: 64 * kib, MemoryBytes: mib}, 1000)
			s.fill(100)
			// From far too many down to the first number that fits.
			for n := 2400; ; n -= 100 {
				ids := rand.New(rand.NewPCG(1, 0)).Perm(n)
				if sorted {
					slices.Sort(ids)
				}
				err := s.ingest(ids)
				if s.check(); err == nil {
					break
				} else if !errors.Is(err, syscall.ENOSPC) || errors.Is(err, sift.ErrFailed) || n <= 500 {
					t.Fatalf("an ingest of %d keys: %v", n, err)
				}
				ok(t, s.Err(), s.put(0))
				if synctest.Wait(); disk.UsedBytes() > 200*kib+s.Stats().Disk.ReserveBytes+256*kib {
					t.Fatalf("%d bytes are in use after an ingest of %d keys: %+v", disk.UsedBytes(), n, s.Stats().Disk)
				}
			}
			s.deleteRange(50, 2400)
			s.recovers(100)
		}
	})
}

func TestWhatAnIngestOverwritesIsFreedUnasked(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		for _, valueBytes := range []int{500, 5000} {
			s := openSimulated(t, faultfs.New(), sift.Options{NoSync: true, MemtableBytes: 64 * kib, MemoryBytes: mib}, valueBytes)
			n := mib / valueBytes
			for range 4 {
				ok(t, s.ingest(rand.New(rand.NewPCG(1, 0)).Perm(n)))
			}
			if time.Sleep(time.Minute); s.Stats().Disk.Bytes > s.liveBytes()*3/2 {
				t.Errorf("for %d live bytes: %+v", s.liveBytes(), s.Stats().Disk)
			}
			s.check()
		}
	})
}
