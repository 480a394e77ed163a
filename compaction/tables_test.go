package compaction_test

import (
	"fmt"
	"testing"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

// orderedStore is a load in key order, in which each key stands for a KiB.
type orderedStore struct {
	t            *testing.T
	queue        *compaction.Queue
	tables       []*compaction.Table
	writtenBytes int64
}

func (s *orderedStore) situation() compaction.Situation {
	return compaction.Situation{Runs: compaction.Runs(s.tables), Now: now}
}

func (s *orderedStore) write(edit compaction.Change, run compaction.RunID, keys base.Range, tableBytes int64) {
	for start, end := numbers(keys); start < end; start += uint32(tableBytes >> 10) {
		t := &compaction.Table{Bounds: span(start, min(start+uint32(tableBytes>>10), end))}
		from, to := numbers(t.Bounds)
		t.Run, t.Bytes, t.FileBytes = run, int64(to-from)<<10, int64(to-from)<<10
		t.Props.Format, t.Props.Keys = base.DefaultSettings.TableFormat, int64(to-from)
		edit.Added, s.writtenBytes = append(edit.Added, t), s.writtenBytes+t.Bytes
	}
	var ok bool
	if s.tables, ok = edit.Apply(s.tables); !ok {
		s.t.Fatal("an edit does not fit")
	}
}

func (s *orderedStore) merge() {
	for s.queue.Invalidate(); s.queue.Stale(); {
		s.queue.Plan(s.situation())
		for task, ok := s.queue.Next(); ok; task, ok = s.queue.Next() {
			var edit compaction.Change
			runs, written := compaction.Runs(s.tables), task.Step.Keys
			task.Job.Cut(&edit, runs, task.Step.Keys, task.Step.Action == compaction.Move, func(run, table int, _ base.Range) (int64, error) {
				return runs[run][table].Bytes, nil
			})
			if task.Step.Action == compaction.Move {
				written = span(0, 0)
			}
			s.write(edit, task.Job.Oldest, written, task.Step.TableBytes)
			s.queue.Spend(task, task.Step.Bytes)
			s.queue.Finish(task, 0, nil)
		}
	}
}

func TestOrderedLoadLeavesFewTables(t *testing.T) {
	const kib, gib = 1 << 10, 1 << 30
	for _, c := range []struct {
		memtableBytes, flushBytes, totalBytes int64
		tables, compacted                     int
		writes                                float64 // of each byte
	}{
		{256 * kib, 240 * kib, 25 * mib, 100, 48, 1.3},
		{256 * kib, 100 * kib, 25 * mib, 100, 48, 1.8},
		{256 * kib, 240 * kib, 1 * gib, 300, 300, 3.1},
		{4 * mib, 4 * mib, 20 * gib, 1000, 1000, 2},
		{64 * mib, 60 * mib, 40 * gib, 1000, 1000, 1.01},
		{64 * mib, 60 * mib, 150 * gib, 1000, 1000, 1.9},
	} {
		t.Run(fmt.Sprintf("%d MiB by %d KiB", c.totalBytes/mib, c.flushBytes/kib), func(t *testing.T) {
			if testing.Short() && c.totalBytes > 25*mib {
				t.Skip("thousands of flushes")
			}
			p := policy(base.Adaptive)
			p.TableBytes = compaction.TableBytesFor(c.memtableBytes)
			s, peak := &orderedStore{t: t, queue: compaction.NewQueue(p, 0)}, 0
			for loaded := int64(0); loaded < c.totalBytes; loaded += c.flushBytes {
				keys := span(uint32(loaded/kib), uint32(min(loaded+c.flushBytes, c.totalBytes)/kib))
				s.write(compaction.Change{}, compaction.RunID(loaded+1), keys, p.FlushTableBytes(s.situation(), keys))
				s.queue.Earn(c.flushBytes)
				s.merge()
				peak = max(peak, len(s.tables))
			}
			writes := float64(s.writtenBytes) / float64(c.totalBytes)
			s.queue.Request(base.Range{})
			s.merge()
			t.Logf("%d tables at most and %d after Compact; each byte written %.2f times", peak, len(s.tables), writes)
			atMost(t, "tables", peak, c.tables)
			atMost(t, "tables after Compact", len(s.tables), c.compacted)
			atMost(t, "writes", writes, c.writes)
		})
	}
}

func TestTablesFollowTheFreeDisk(t *testing.T) {
	p, s := policy(base.Leveled), situation(threeSteps)
	q := compaction.NewQueue(p, 0)
	for _, c := range []struct{ free, want int64 }{{1, 32 << 10}, {32 * mib, mib}, {0, 4 * mib}} {
		s.FreeBytes = c.free
		if got := p.FlushTableBytes(s, base.Range{}); got != c.want {
			t.Errorf("with %d bytes free, a flush cuts tables at %d, want %d", c.free, got, c.want)
		}
		q.Plan(s) // The same job goes on.
		if got := next(t, q, compaction.RunSizes).Step.TableBytes; got < c.want || got > c.want*3/2 {
			t.Errorf("with %d bytes free, a merge cuts tables at %d, want about %d", c.free, got, c.want)
		}
	}
}
