package durability

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// ingesting has ingests in and out of order, over unsynced writes and over none.
var ingesting = workload{"ingests", sift.Adaptive, false, 40, 6, 120, []step{
	func(r *run) error { r.options.MemoryBytes = 12 * r.options.MemtableBytes; return nil }, (*run).open,
	(*run).write, (*run).writeNoSync, (*run).ingestSorted, (*run).writeNoSync, (*run).ingestUnsorted, (*run).write, (*run).close,
}, false, nil}

func (r *run) ingestSorted() error { return r.ingest(r.keys) }
func (r *run) ingestUnsorted() error {
	return r.ingest(slices.Concat(r.keys[20:], r.keys[:25]))
}

// ingest has a large value and an expired one among the keys, and writes beside itself just before the end.
func (r *run) ingest(keys []string) error {
	var edits []edit
	for _, key := range keys {
		edits = append(edits, r.put(key))
	}
	edits[7].value, edits[9].value = strings.Repeat(edits[7].value, 80), ""
	var next state
	err := r.db.Ingest(context.Background(), func(yield func(sift.Entry, error) bool) {
		for _, e := range edits {
			entry := sift.Entry{Key: []byte(e.key), Value: []byte(e.value)}
			if e.value == "" {
				entry.Expires = time.Unix(1, 0)
			}
			if !yield(entry, nil) {
				return
			}
		}
		if err := r.writeNoSync(); err != nil {
			yield(sift.Entry{}, err)
			return
		}
		next = r.current().after(edits...)
		r.update(func() { r.maybe = append(r.maybe, next) })
	})
	switch {
	case err == nil:
		r.settle(next)
	case next != nil && !errors.Is(err, sift.ErrFailed): // It must never appear.
		r.update(func() { r.maybe = slices.Clip(r.maybe[:len(r.maybe)-1]) })
	}
	return err
}

// hasOnlyNamedTables opens the store, after which no scratch file may be left.
func (d disk) hasOnlyNamedTables(when string) {
	db, err := d.tryOpen(tiny)
	must(d.t, err)
	must(d.t, db.DeleteAll(), db.Compact(d.t.Context(), sift.Range{}), db.Close())
	if left := slices.Concat(d.paths("*.sst"), d.paths("*.val")); len(left) > 0 {
		d.t.Fatalf("an emptied store has %q after a crash %s", left, when)
	}
}

func TestAnIngestIsWholeOrAbsentAfterACrashAtEveryOperation(t *testing.T) {
	t.Parallel()
	inBubble(t, "ingests", func(t *testing.T) {
		r, points := ingesting.record(newDisk(t), bounds{acked: allowed{{}}}, ingesting.script)
		if r.OpenHandles() > 0 {
			t.Fatalf("the workload left %d files open", r.OpenHandles())
		}
		for i := 0; i < len(points); i += stride(7) {
			points[i].check(survivals(5, i)...)
			points[i].image.killed().hasOnlyNamedTables(points[i].when)
		}
	})
}

func TestAnIngestIsWholeOrAbsentAfterAnErrorAtEveryOperation(t *testing.T) {
	t.Parallel()
	inBubble(t, "ingests", func(t *testing.T) {
		for n := 0; ; n += stride(7) {
			fails, failed := faultfs.Match(faultfs.Op.Mutates).Nth(n), make(chan faultfs.Op, 1)
			r := ingesting.start(newDisk(t), func(_ *run, op faultfs.Op) faultfs.Fault {
				if !fails(op) {
					return faultfs.Fault{}
				}
				failed <- op
				return injected
			})
			r.hurry()
			for _, s := range ingesting.script {
				if r.do(s) != nil {
					break
				}
			}
			if len(failed) == 0 {
				return
			}
			when := "after an error in " + (<-failed).String()
			if r.db != nil && r.db.Err() == nil {
				got, err := scan(r.db)
				must(t, err, r.afterKill().check(got))
			}
			r.crashPoint(when).check(survivals(2, n)...)
			if r.abandon(); r.OpenHandles() > 0 {
				t.Fatalf("%d files are open %s", r.OpenHandles(), when)
			}
		}
	})
}

// With no table readable, no merge can keep the runs few.
func TestIngestsStopAtTheCapOnRuns(t *testing.T) {
	t.Parallel()
	inBubble(t, "unreadable", func(t *testing.T) {
		d, g := newDisk(t), newGenerator(1, 5, 6, 2000)
		db := d.open(tiny)
		d.Inject(faultfs.On("*.sst", faultfs.Read).Fail(injected))
		var err error
		for i := 0; i < 2*compaction.StopRuns && err == nil; i++ {
			err = db.Ingest(t.Context(), func(yield func(sift.Entry, error) bool) {
				for _, key := range g.keys {
					if !yield(sift.Entry{Key: []byte(key), Value: []byte(g.put(key).value)}, nil) {
						return
					}
				}
			})
		}
		if runs := len(db.Stats().Runs); err == nil || runs < compaction.StopRuns-1 || runs > compaction.StopRuns {
			t.Errorf("the ingests ended with %d runs and %v", runs, err)
		}
	})
}
