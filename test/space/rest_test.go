package space

import (
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// tableWrites returns what flushes and merges have written since Open.
func (s *store) tableWrites() int64 {
	w := s.Stats().Writes
	return w.FlushBytes + w.MergeBytes
}

func (s *store) reopen() {
	s.t.Helper()
	ok(s.t, s.Close())
	s.start()
}

func (s *store) waitIdle() {
	s.t.Helper()
	ok(s.t, s.WaitIdle(s.t.Context()))
}

func (s *store) scanOften(n, scans int) {
	s.t.Helper()
	for i := range scans {
		for _, err := range s.Scan(sift.Range{Start: key(i * 7 % n), End: key(i*7%n + 3)}) {
			ok(s.t, err)
		}
	}
}

// workers counts the goroutines of this bubble that do a store's upkeep.
func workers() (n int) {
	stacks := make([]byte, 16*mib)
	all := strings.Split(string(stacks[:runtime.Stack(stacks, true)]), "\n\n")
	own, _, _ := strings.Cut(all[0], "\n")
	bubble := own[strings.Index(own, "synctest bubble"):]
	for _, stack := range all {
		if strings.Contains(stack, bubble) && strings.Contains(stack, "engine/upkeep.") {
			n++
		}
	}
	return n
}

func TestIdleStoreTouchesNoFileAndKeepsNoGoroutine(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		s := openSimulated(t, disk, sift.Options{NoSync: true, MemtableBytes: 256 * kib}, 100)
		s.fill(10_000)
		time.Sleep(time.Minute)
		if runs := len(s.Stats().Runs); runs != 1 {
			t.Errorf("a minute after a load there are %d runs", runs)
		}
		ok(t, s.put(0))
		time.Sleep(time.Minute)
		var operations atomic.Int64
		disk.Inject(func(faultfs.Op) faultfs.Fault { operations.Add(1); return faultfs.Fault{} })
		time.Sleep(24 * time.Hour)
		if synctest.Wait(); operations.Load() > 0 || workers() > 0 {
			t.Errorf("an idle day took %d file operations and %d goroutines", operations.Load(), workers())
		}
	})
}

func TestStoreThatIsMostlyReadWritesLittle(t *testing.T) {
	const n = 8000
	for name, c := range map[string]struct {
		afterPuts func(*store)
		limit     int64
	}{
		"left alone": {func(*store) {}, 0},
		"flushed":    {func(s *store) { ok(s.t, s.Flush()) }, 256 * kib},
		"reopened":   {(*store).reopen, 256 * kib},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := openSimulated(t, faultfs.New(), sift.Options{NoSync: true, MemtableBytes: mib}, 250)
				s.fill(n)
				s.waitIdle()
				s.reopen()
				var written int64
				for round := range 7 {
					for i := range 10 {
						ok(t, s.put(i*n/10+round))
					}
					closing := s.DB
					if c.afterPuts(s); closing != s.DB {
						written += closing.Stats().Writes.FlushBytes + closing.Stats().Writes.MergeBytes
					}
					s.scanOften(n, 3000)
					time.Sleep(5 * time.Second)
				}
				time.Sleep(time.Hour)
				if written += s.tableWrites(); written > c.limit {
					t.Errorf("70 puts into %d bytes wrote %d bytes of tables", s.liveBytes(), written)
				}
				s.check()
			})
		})
	}
}

func TestPutsAtARisingKeyDoNotRewriteASmallStore(t *testing.T) {
	const n, puts = 6000, 60
	for flush, limit := range map[bool]int64{false: 0, true: puts * 16 * kib} {
		synctest.Test(t, func(t *testing.T) {
			s := openSimulated(t, faultfs.New(), unsynced, 500)
			s.fill(n)
			s.waitIdle()
			before := s.tableWrites()
			for i := range puts {
				if ok(t, s.put(n+i)); flush {
					ok(t, s.Flush())
				}
				time.Sleep(5 * time.Second)
			}
			written, tables := s.tableWrites()-before, len(s.Stats().Runs[0].Tables)
			if written > limit || tables > 5 {
				t.Errorf("flushing %t: %d puts wrote %d bytes, and left %d tables", flush, puts, written, tables)
			}
		})
	}
}

func TestWriteBudgetSurvivesARestart(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		s := openSimulated(t, disk, unsynced, 100)
		for run := range 3 {
			for i := run; i < 6000; i += 3 {
				ok(t, s.put(i))
			}
			ok(t, s.Flush())
		}
		s.crash(disk)
		s.start()
		time.Sleep(time.Minute)
		if runs := len(s.Stats().Runs); runs != 1 {
			t.Errorf("%d runs are left", runs)
		}
	})
}
