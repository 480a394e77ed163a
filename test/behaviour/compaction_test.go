package behaviour

import (
	"bytes"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

const minute = time.Minute

func sleepAMinute() { time.Sleep(minute) }

// loadAndRemove loads n values of 1 KiB, and returns once they have all gone in the given way.
func (s *store) loadAndRemove(n int, way string) {
	var deadline time.Time
	if way == "expiry" {
		deadline = time.Now().Add(30 * time.Second)
	}
	for _, i := range shuffled(n) {
		ok(s.t, s.PutEntry(sift.Entry{Key: key(i), Value: noise(i, kib), Expires: deadline}))
	}
	if loaded := s.diskBytes(); loaded < int64(n*kib) {
		s.t.Fatalf("only %d bytes were loaded", loaded)
	}
	switch way {
	case "key":
		for _, i := range shuffled(n) {
			ok(s.t, s.Delete(key(i)))
		}
	case "range":
		ok(s.t, s.DeleteRange(keyRange(0, n)))
	case "expiry":
		time.Sleep(time.Until(deadline))
	}
}

var waysToRemove = []string{"key", "range", "expiry"}

func TestSpaceComesBackWithinAMinuteUnasked(t *testing.T) {
	t.Parallel()
	n := size(4000, 2000)
	for _, way := range waysToRemove {
		for memory, opts := range map[string]sift.Options{
			"many runs":    {NoSync: true, MemtableBytes: 256 * kib},
			"all unmerged": unsynced,
		} {
			t.Run(way+"/"+memory, func(t *testing.T) {
				withEveryStrategy(t, engine.Env{}, opts, func(t *testing.T, s *store) {
					empty := s.diskBytes()
					s.loadAndRemove(n, way)
					sleepAMinute()
					if left := s.diskBytes() - empty; left > int64(n*kib/10) {
						t.Errorf("%d of %d bytes are left: %v", left, n*kib, fileSizes(t, s.dir))
					}
				})
			})
		}
	}
}

func TestSpaceComesBackOnTheRealClock(t *testing.T) {
	if !*fullScale {
		t.Skip("takes over a minute; run with -full-scale")
	}
	for _, way := range waysToRemove {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			s := open(t, unsynced)
			s.loadAndRemove(200_000, way)
			start, before := time.Now(), s.diskBytes()
			for s.diskBytes() >= 20e6 && time.Since(start) < minute {
				time.Sleep(100 * time.Millisecond)
			}
			took := time.Since(start)
			time.Sleep(minute - took)
			t.Logf("%d bytes at first, under 20 MB after %v, %d bytes after a minute", before, took, s.diskBytes())
			if s.diskBytes() >= 20e6 {
				t.Fail()
			}
		})
	}
}

func TestSpaceComesBackAfterARestart(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, unsynced)
		for i := range 2000 { // every table keeps a few live keys, so none can just be dropped
			ok(t, s.PutTTL(key(i), noise(i, kib), time.Hour))
			if i%50 == 0 {
				ok(t, s.Put(absentKey(i), nil))
			}
		}
		s.reopen()
		time.Sleep(time.Hour + minute)
		if left := s.Stats().Disk.TableBytes; left > 200*kib || count(t, s, everything) != 40 {
			t.Errorf("%d bytes of tables hold %d keys, want little and 40", left, count(t, s, everything))
		}
	})
}

func TestCompactLeavesOneRunAndNoDeadData(t *testing.T) {
	opts := sift.Options{InMemory: true, MemtableBytes: 32 * kib}
	withEveryStrategy(t, engine.Env{TableBytes: 16 * kib}, opts, func(t *testing.T, s *store) {
		const n = 4000
		s.fill(shuffled(n), 50)
		s.fill(shuffled(n)[:n/8], 50)
		for i := 0; i < n; i += 20 {
			ok(t, s.Delete(key(i)))
			ok(t, s.PutTTL(key(i+1), nil, time.Second))
		}
		ok(t, s.DeleteRange(keyRange(1500, 1520)))
		time.Sleep(time.Second)

		part := keyRange(1000, 2000)
		s.compact(part)
		if skipped := s.skippedBy(func() { count(t, s, part) }); skipped > 0 {
			t.Errorf("a scan of the compacted range skipped %d dead entries", skipped)
		}
		s.compact(everything)
		live := int64(count(t, s, everything))
		if stats := s.Stats(); len(stats.Runs) != 1 || stats.Runs[0].Keys != live || stats.Disk.DeadBytes != 0 {
			t.Errorf("%d live keys, but %d dead bytes in %+v", live, stats.Disk.DeadBytes, stats.Runs)
		}
		for _, table := range s.tables() {
			if table.Tombstones+table.RangeDeletes > 0 {
				t.Errorf("deletes are left in %+v", table)
			}
		}
	})
}

func TestSequentialLoadMovesTablesWithoutRewriting(t *testing.T) {
	opts := sift.Options{InMemory: true, MemtableBytes: 128 * kib}
	withEveryStrategy(t, engine.Env{}, opts, func(t *testing.T, s *store) {
		s.fill(ascending(size(40_000, 15_000)), 100)
		s.waitIdle()
		stats := s.Stats()
		if w := stats.Writes; stats.Compaction.TablesMoved == 0 || w.MergeBytes > w.FlushBytes/4 || len(stats.Runs) > 2 {
			t.Errorf("%d runs after %+v and %+v", len(stats.Runs), stats.Compaction, w)
		}
	})
}

func TestRunsStayFewAndWaitIdleLeavesNothingOwed(t *testing.T) {
	opts := sift.Options{InMemory: true, MemtableBytes: 8 * kib}
	withEveryStrategy(t, engine.Env{}, opts, func(t *testing.T, s *store) {
		for _, i := range shuffled(size(15_000, 5000)) {
			ok(t, s.Put(key(i), noise(i, 50)))
			if i%200 == 0 && len(s.Stats().Runs) > compaction.StopRuns {
				t.Fatalf("%d runs", len(s.Stats().Runs))
			}
		}
		s.waitIdle()
		idle := s.Stats().Compaction
		sleepAMinute()
		if later := s.Stats().Compaction; later != idle || idle.DebtBytes != 0 {
			t.Errorf("work went on from %+v to %+v", idle, later)
		}
	})
}

// tableRation lets a set number of tables be created, and then acts as a full disk.
type tableRation struct{ tablesLeft atomic.Int64 }

var errDiskFull = errors.New("disk full")

func (r *tableRation) before(op faultfs.Op) error {
	if faultfs.On("*.sst", faultfs.Create)(op) && r.tablesLeft.Add(-1) < 0 {
		return errDiskFull
	}
	return nil
}

func TestInterruptedMergeResumesAfterARestart(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const n, plenty = 8000, 1 << 30
		disk := new(tableRation)
		disk.tablesLeft.Store(plenty)
		s := openIn(t, engine.Env{FS: faultfs.Watch(vfs.OS, disk.before), TableBytes: 16 * kib}, unsynced)
		want := new(oracle)
		for parity := range 2 {
			for i := parity; i < n; i += 2 {
				want.mirror(t, s, func(w writer) error { return w.Put(key(i), noise(i, 100)) })
			}
			s.flush()
		}
		total := s.Stats().Disk.TableBytes

		disk.tablesLeft.Store(20) // of about 32
		wantError(t, "Compact", s.Compact(t.Context(), everything), errDiskFull)
		if used := s.Stats().Disk.Bytes; used > total*5/4 {
			t.Errorf("two thirds of the way, a merge of %d bytes holds %d", total, used)
		}
		disk.tablesLeft.Store(0)
		s.reopenImage()
		want.checkScans(t, s, everything)
		disk.tablesLeft.Store(plenty)

		sleepAMinute()
		if stats := s.Stats(); len(stats.Runs) != 1 || stats.Writes.MergeBytes == 0 || stats.Writes.MergeBytes > total*6/10 {
			t.Errorf("after the restart, %d of %d bytes were merged, leaving %d runs", stats.Writes.MergeBytes, total, len(stats.Runs))
		}
		want.checkScans(t, s, everything)
	})
}

func (s *store) skippedBy(read func()) int64 {
	before := s.Stats().Reads.EntriesSkipped
	read()
	return s.Stats().Reads.EntriesSkipped - before
}

func (s *store) blocksReadBy(read func()) int64 {
	before := s.Stats().Reads.BlocksRead
	read()
	return s.Stats().Reads.BlocksRead - before
}

// popQueue deletes the first key, which must be key(want).
func (s *store) popQueue(want int) {
	cursor, err := s.NewCursor(everything)
	ok(s.t, err)
	if !cursor.First() || !bytes.Equal(cursor.Key(), key(want)) {
		s.t.Fatalf("the head is %q (%v), want %s", cursor.Key(), cursor.Err(), key(want))
	}
	ok(s.t, s.Delete(cursor.Key()))
	ok(s.t, cursor.Close())
}

func TestQueueStaysFastForEver(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const depth, maxSkippedPerRound = 1000, 20
		rounds := size(30_000, 10_000)
		if *fullScale {
			rounds = 1_000_000
		}
		s := open(t, sift.Options{InMemory: true})
		s.fill(ascending(depth), 20)
		s.flush()
		for tenth := range 10 {
			skipped := s.skippedBy(func() {
				for i := tenth * rounds / 10; i < (tenth+1)*rounds/10; i++ {
					ok(t, s.Put(key(i+depth), noise(i, 20)))
					s.popQueue(i)
					if i%50 == 0 {
						synctest.Wait() // so that the count does not depend on the scheduler
					}
				}
			})
			if perRound := skipped / int64(rounds/10); perRound > maxSkippedPerRound {
				t.Fatalf("in tenth %d of the run, a round skipped %d dead entries", tenth, perRound)
			}
		}
		if merges := s.Stats().Compaction.Merges; merges > int64(rounds/10_000) {
			t.Errorf("%d rounds took %d merges", rounds, merges)
		}
	})
}

func TestSmallScanIgnoresDeletedKeysBesideIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		n := size(100_000, 20_000)
		if *fullScale {
			n = 1_000_000
		}
		s := open(t, sift.Options{InMemory: true})
		s.fill(ascending(n), 0)
		s.flush()
		live, want := keyRange(n/2, n/2+10), new(oracle)
		for i := range n {
			if i < n/2 || i >= n/2+10 {
				ok(t, s.Delete(key(i)))
			} else {
				want.set(sift.Entry{Key: key(i)})
			}
		}
		for range 2 {
			if skipped := s.skippedBy(func() { want.checkScans(t, s, live) }); skipped > 10 {
				t.Errorf("scans of 10 keys skipped %d entries", skipped)
			}
			s.flush()
		}
	})
}

func TestCursorSeeksAcrossARangeDelete(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const n = 50_000
		s := open(t, sift.Options{InMemory: true})
		s.fill(ascending(n), 20)
		s.flush()
		ok(t, s.DeleteRange(keyRange(1, n/10))) // too little to be merged away unasked
		want := holding(string(key(0)), string(noise(0, 20)), string(key(n/10)), string(noise(n/10, 20)))
		for range 2 {
			var skipped int64
			blocks := s.blocksReadBy(func() {
				skipped = s.skippedBy(func() { want.checkScans(t, s, keyRange(0, n/10+1)) })
			})
			if skipped > 10 || blocks > 10 {
				t.Errorf("scans across a range delete skipped %d entries and read %d blocks", skipped, blocks)
			}
			s.flush()
		}
	})
}

func TestWastefulReadsCauseTheMergeThatEndsTheWaste(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const n = 6000
		s := open(t, sift.Options{InMemory: true, Filter: sift.FilterOptions{Kind: sift.NoFilter}})
		s.fillRuns(3, n)
		for round := 0; len(s.Stats().Runs) > 1; round++ {
			if round == 20 {
				t.Fatalf("%d runs are left after %d wasted block reads", len(s.Stats().Runs), s.Stats().Reads.BlocksRead)
			}
			s.missAll(n)
			s.put("a", "") // so that the store is never idle
			time.Sleep(100 * time.Millisecond)
		}
	})
}
