package space

import (
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

func (s *store) wantTablesWithin(limit int64) {
	s.t.Helper()
	if disk := s.Stats().Disk; disk.TableBytes > limit {
		s.t.Errorf("want at most %d bytes of tables: %+v", limit, disk)
	}
}

func TestSpaceOfAFewLargeValuesAmongSmallOnesComesBack(t *testing.T) {
	const small, large = 20_000, 10
	for name, remove := range map[string]func(*store, []byte) error{
		"overwritten":   func(s *store, k []byte) error { return s.Put(k, make([]byte, 8)) },
		"deleted":       (*store).Delete,
		"range-deleted": func(s *store, k []byte) error { return s.DeleteRange(sift.Prefix(k)) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := openSimulated(t, faultfs.New(), unsynced, 20)
				s.fill(small)
				s.valueBytes = 512 * kib
				for i := range large {
					ok(t, s.put(i*small/large))
				}
				s.waitIdle()
				for i := range large {
					ok(t, remove(s, key(i*small/large)))
				}
				// A trickle of writes must not keep the space either.
				for range 60 {
					ok(t, s.Put([]byte("clock"), nil))
					time.Sleep(time.Second)
				}
				if stats := s.Stats().Disk; stats.TableBytes+stats.ValueBytes > 2*mib {
					t.Errorf("under 1 MiB is live in %+v", stats)
				}
			})
		})
	}
}

func TestShortLivedProgramsFreeDeadSpace(t *testing.T) {
	n := 40_000 // more than Close could merge whole
	if testing.Short() {
		n /= 10
	}
	inBubble(t, func(t *testing.T) {
		s := openSimulated(t, faultfs.New(), unsynced, 1000)
		s.fill(n)
		s.reopen()
		for i := range n {
			if i%10 != 0 {
				ok(t, s.delete(i))
			}
		}
		s.opts.ReadOnly = true
		s.reopen()
		s.wantTablesWithin(s.liveBytes() * 11 / 10)
		s.check()
	})
}

func TestManySmallRangeDeletesAreWeighedFairly(t *testing.T) {
	const n, every = 60_000, 15
	for name, end := range map[string]func(int) []byte{
		"to the next key":   func(i int) []byte { return key(i + 1) },
		"just past the key": func(i int) []byte { return append(key(i), 0) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := openSimulated(t, faultfs.New(), unsynced, 100)
				for i := range n {
					ok(t, s.put(i))
				}
				s.waitIdle()
				loaded := s.Stats().Disk.TableBytes
				for i := 0; i < n; i += every {
					ok(t, s.DeleteRange(sift.Range{Start: key(i), End: end(i)}))
				}
				ok(t, s.Flush())
				disk := s.Stats().Disk
				if want := loaded/every + disk.TableBytes - loaded; disk.DeadBytes < want*3/4 || disk.DeadBytes > want*5/4 {
					t.Errorf("%d bytes are dead in %+v", want, disk)
				}
			})
		})
	}
}
