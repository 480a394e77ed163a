package upkeep

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/engine/write"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/wal"
)

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// rig is the upkeep of a new store, with no goroutine running and the test as its only writer.
type rig struct {
	*Upkeep
	t    *testing.T
	disk *faultfs.FS
	last base.Commit
}

func inRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r, clock := &rig{t: t, disk: faultfs.New()}, base.NewClock(nil)
		opened, err := r.disk.OpenDir("/")
		ok(t, err)
		listing, err := files.List(opened)
		ok(t, err)
		dir, tables := files.NewDirectory(opened, nil, clock, 1, vfs.Access{}), files.NewTables(opened, nil, nil)
		tree, _ := tables.NewTree(nil)
		views := read.New(memtable.New(0, 0), tree.Retain(), clock)
		catalog, err := files.NewCatalog(dir, listing, manifest.State{Summary: manifest.Summary{Settings: base.DefaultSettings}}, tree)
		ok(t, err)
		r.Upkeep, err = New(&Config{
			Dir: dir, Catalog: catalog, Tables: tables, Reserve: files.OpenReserve(dir), Views: views, Logs: write.NewLogs(dir, nil, nil),
			Throttle: new(write.Throttle), Policy: compaction.Policy{Settings: base.DefaultSettings, TableBytes: 1 << 20},
			MemtableBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler), ChargeMemtables: func(int64) {},
		})
		ok(t, err)
		test(t, r)
		r.flusher.retry.Stop()
		r.merges.retry.Stop()
	})
}

// write commits a batch in which "a" is a put, "-a" a delete and "a..c" a range delete.
func (r *rig) write(writes string) {
	var data []byte
	for w := range strings.FieldsSeq(writes) {
		record := base.Record{Kind: base.KindValue, Key: []byte(w), Value: fmt.Appendf(nil, "%0100d", r.last)}
		if key, deletes := strings.CutPrefix(w, "-"); deletes {
			record = base.Record{Kind: base.KindTombstone, Key: []byte(key)}
		} else if start, end, isRange := strings.Cut(w, ".."); isRange {
			record = base.RangeDelete(base.Range{Start: []byte(start), End: []byte(end)})
		}
		data = record.Append(data, 0)
	}
	r.last++
	_, _, err := r.Logs.Add(wal.Record{Number: r.last, Payload: data}, false)
	ok(r.t, err, r.Logs.Flush())
	r.Views.Active().Apply(r.last, data, nil)
}

// flush writes each batch as a run.
func (r *rig) flush(batches ...string) {
	for _, writes := range batches {
		r.write(writes)
		ok(r.t, r.flusher.drain())
	}
}

// wantRuns checks the runs' records, newest run first, in the notation of write.
func (r *rig) wantRuns(want ...string) {
	r.t.Helper()
	var got []string
	for _, run := range r.Catalog.Tree().Runs {
		var iter merge.Iter
		var words []string
		iter.Reset([]merge.Source{read.NewMergeSource(&run)})
		for record := iter.Seek(base.Range{}, false); record != nil; record = iter.Next() {
			words = append(words, map[bool]string{true: "-"}[record.Kind == base.KindTombstone]+string(record.Key))
		}
		deletes, err := run.AppendRangeDeletes(nil, base.Range{})
		ok(r.t, err, iter.Err())
		for _, d := range deletes {
			words = append(words, fmt.Sprintf("%s..%s", d.Start, d.End))
		}
		got = append(got, strings.Join(words, " "))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		r.t.Errorf("the runs are %q, want %q", got, want)
	}
}

func (r *rig) count(extension string) (n int) {
	for name := range r.disk.Files() {
		if strings.HasSuffix(name, extension) {
			n++
		}
	}
	return n
}

func TestFlushKeepsOnlyTheDeletesThatHideSomething(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.flush("a b c -x", "-a -y d c..e p..q")
		r.wantRuns("-a c..e", "a b c")
	})
}

func TestDrainFlushesBothMemtablesAsOneRunAndRetiresTheirLogs(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.write("a b")
		ok(t, r.flusher.seal(t.Context()))
		r.flush("-a c")
		r.wantRuns("b c")
		if state := r.Catalog.State(); state.Flushed != 2 || len(r.Views.Current().Memtables) != 1 || r.count(".log") != 2 {
			t.Errorf("commit %d is flushed, and there are %d logs", state.Flushed, r.count(".log"))
		}
	})
}

func TestFailedFlushLeavesNoFileAndRefusesTheNextSeal(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.write("a")
		ok(t, r.flusher.seal(t.Context()))
		r.write("b")
		r.disk.Inject(faultfs.On("*.log", faultfs.Sync).Fail(faultfs.Fault{Err: faultfs.ErrInjected}))
		for _, err := range []error{r.flusher.drain(), r.flusher.seal(t.Context()), r.Err()} {
			if !errors.Is(err, faultfs.ErrInjected) || r.count(".sst") != 0 || r.count(".log") != 2 {
				t.Errorf("got %v, with %d tables and %d logs", err, r.count(".sst"), r.count(".log"))
			}
		}
		r.disk.Inject(nil)
		ok(t, r.flusher.drain(), r.Err())
		r.wantRuns("a b")
	})
}

func TestShrinkDropsWhatNewerRunsAndTheLogHide(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.flush("a b c d e f", "a -b")
		r.write("-c d..f")
		logged, err := r.space.durableWrites()
		ok(t, err, r.space.shrink(t.Context(), r.Catalog.Tree().Runs[1].Run[0], logged, nil))
		r.wantRuns("a -b", "f")
	})
}

// A bridge is in no log, so after a crash only the tombstone would hide the older value.
func TestShrinkKeepsATombstoneThatOnlyABridgeHides(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.flush("a", "-a b")
		r.write("-b")
		if !r.Views.Active().Bridge(base.Range{Start: []byte("a"), End: []byte("c")}) {
			t.Fatal("no bridge was made")
		}
		logged, err := r.space.durableWrites()
		ok(t, err, r.space.shrink(t.Context(), r.Catalog.Tree().Runs[0].Run[0], logged, nil))
		r.wantRuns("-a", "a")
	})
}

func TestOnlyDeletesAreAdmittedWhileTheReserveIsShort(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		ok(t, r.Reserve.Resize(minSlackBytes*3/4))
		r.disk.SetCapacity(r.disk.UsedBytes())
		r.space.refused.Store(true)
		put, del := base.Record{Kind: base.KindValue}, base.Record{Kind: base.KindTombstone}
		if err := r.Admit(put.Append(nil, 0)); !errors.Is(err, syscall.ENOSPC) || !errors.Is(r.Err(), syscall.ENOSPC) {
			t.Errorf("a put got %v, and Err is %v", err, r.Err())
		}
		ok(t, r.Admit(del.Append(nil, 0)))
		r.disk.SetCapacity(-1)
		ok(t, r.Admit(put.Append(nil, 0)), r.Err())
	})
}

func TestWorkersCarryOutARequestAndMarkATableThatTheyCannotRead(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.flush("a b", "-a c")
		r.group.open(t.Context())
		defer r.group.close()
		oldest := r.Catalog.Tree().Runs[1].Run[0].File
		r.disk.Inject(faultfs.On(base.TableFile.Name(oldest), faultfs.Read).Fail(faultfs.Fault{Err: faultfs.ErrInjected}))
		err := r.merges.compact(t.Context(), base.Range{})
		r.merges.update(func() {
			if damaged := r.merges.fullSituation().Damaged; !errors.Is(err, faultfs.ErrInjected) || !damaged[oldest] || r.merges.backingOff() {
				t.Errorf("got %v, and %v are damaged", err, damaged)
			}
		})
		r.disk.Inject(nil)
		ok(t, r.merges.compact(t.Context(), base.Range{}), r.Err())
		r.wantRuns("b c")
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		m := &r.flusher.monitor
		m.mu.Lock()
		defer m.mu.Unlock()
		for want := firstBackoff; want < 4*maxBackoff; want *= 2 {
			start := time.Now()
			m.fail("flush", faultfs.ErrInjected)
			if ok(t, m.wait(t.Context(), func() bool { return !m.backingOff() })); time.Since(start) != min(want, maxBackoff) {
				t.Errorf("backed off for %v, want %v", time.Since(start), min(want, maxBackoff))
			}
		}
	})
}
