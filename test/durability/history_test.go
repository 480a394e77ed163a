package durability

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

func keepingHistory(opts sift.Options) sift.Options {
	opts.HistoryBytes = 1 << 30
	return opts
}

// follower is a model that a feed keeps up to date.
type follower struct {
	state
	position sift.Position
}

func (f follower) applying(change sift.Change) follower {
	for op := range change.Batch.All() {
		f.state = f.after(edit{string(op.Key), string(op.Value), string(op.End)})
	}
	return follower{f.state, change.Position}
}

// caughtUp returns the follower after all that a feed gives before it waits or fails. It needs a bubble.
func (f follower) caughtUp(db *sift.DB) (follower, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	for change, err := range db.Changes(ctx, f.position) {
		if errors.Is(err, context.DeadlineExceeded) {
			break
		} else if err != nil {
			return f, err
		}
		f = f.applying(change)
	}
	return f, nil
}

// comesTo checks that a feed brings the follower to what the store holds.
func (f follower) comesTo(db *sift.DB) error {
	f, err := f.caughtUp(db)
	want, scanErr := scan(db)
	if err == nil && !maps.Equal(f.state, want) {
		err = fmt.Errorf("a follower has %s", f.diff(want))
	}
	return errors.Join(err, scanErr)
}

// follow keeps a follower up to date in the ledger, until the store closes.
func (r *run) follow(db *sift.DB, f *follower) {
	go func() {
		for change, err := range db.Changes(context.Background(), f.position) {
			if err == nil {
				r.update(func() { *f = f.applying(change) })
			} else if !errors.Is(err, sift.ErrClosed) {
				r.t.Errorf("a feed ended with %v", err)
			}
		}
	}()
}

// A feed in the writer's process yields only what is durable, so its follower can always go on. One
// beside the writer may have been ahead of the disk, and must then be told.
func TestFollowersSurviveACrashAtEveryOperation(t *testing.T) {
	t.Parallel()
	for _, w := range []workload{adaptive, largeValues} {
		inBubble(t, w.name, func(t *testing.T) {
			type point struct {
				when           string
				image          disk
				inside, beside follower
			}
			var points []point
			var inside, beside follower
			r := w.start(newDisk(t), func(r *run, op faultfs.Op) faultfs.Fault {
				if op.Mutates() {
					r.update(func() { points = append(points, point{op.String(), r.killed(), inside, beside}) })
				}
				return faultfs.Fault{}
			})
			defer r.abandon()
			r.options = keepingHistory(r.options)
			var followed, reader *sift.DB
			for i, s := range w.script {
				must(t, r.do(s))
				if r.db != nil && r.db != followed {
					followed = r.db
					r.follow(followed, &inside)
				}
				if reader == nil {
					reader = r.disk.open(readOnly)
				}
				// It looks without letting time pass, so it sees what the other feed has yet to sync.
				must(t, reader.Refresh())
				snapshot, err := reader.NewSnapshot()
				got, scanErr := scan(reader)
				if must(t, err, scanErr, snapshot.Close()); !maps.Equal(got, r.current()) {
					t.Fatalf("after step %d, Refresh gave %s", i, got.diff(r.current()))
				}
				r.update(func() { beside = follower{got, snapshot.Position()} })
			}
			undone := 0
			for i := 0; i < len(points); i += stride(7) {
				p := points[i]
				cut := []faultfs.Survival{{Sectors: 1, Entries: 1}, {}, randomSurvival(i)}[i%3]
				db := p.image.powerCut(cut).open(r.options)
				fill(t, db, r.generator, state{}, 3) // These take the numbers of any that were lost.
				err := p.beside.comesTo(db)
				if cut.Sectors < 1 && errors.Is(err, sift.ErrHistoryGone) && !errors.Is(err, sift.ErrCorrupt) {
					undone, err = undone+1, nil
				}
				if err = errors.Join(err, follower{}.comesTo(db), p.inside.comesTo(db), db.Verify(t.Context()), db.Close()); err != nil {
					t.Fatalf("a power cut %+v before operation %d, %s: %v", cut, i, p.when, err)
				}
			}
			t.Logf("%d crash points; a position was undone in %d images", len(points), undone)
		})
	}
}

func TestAnErrorAtEveryOperationLeavesHistoryWhole(t *testing.T) {
	t.Parallel()
	inBubble(t, "once", func(t *testing.T) {
		opts := keepingHistory(roomy)
		for n, reached := 0, true; reached; n += stride(5) {
			d, g := newDisk(t), newGenerator(1, 40, 6, 50)
			must(t, apply(d.open(opts), true, g.batch()...))
			d = d.killed()
			var operations atomic.Int64
			d.Inject(faultfs.Match(func(faultfs.Op) bool { return operations.Add(1) == int64(n+1) }).
				Fail(faultfs.Fault{Err: faultfs.ErrInjected, Effect: faultfs.PartEffect}))
			if db, err := d.tryOpen(opts); err == nil {
				_ = errors.Join(apply(db, true, g.batch()...), db.Flush(), apply(db, true, g.batch()...), db.Close())
			}
			d.Inject(nil)
			reached = operations.Load() > int64(n)
			must(t, d.open(opts).Close())
			db := d.powerCut(faultfs.Survival{}).open(opts)
			if err := errors.Join(follower{}.comesTo(db), db.Verify(t.Context()), db.Close()); err != nil {
				t.Fatalf("after operation %d failed: %v", n, err)
			}
		}
	})
}

func TestAPositionThatAPowerCutUndidIsGone(t *testing.T) {
	t.Parallel()
	inBubble(t, "unsynced", func(t *testing.T) {
		d, g := newDisk(t), newGenerator(1, 40, 6, 50)
		db := d.open(keepingHistory(roomy))
		fill(t, db, g, state{}, 2)
		durable, err := follower{}.caughtUp(db)
		must(t, err, apply(db, true, g.batch()...))
		ahead, err := durable.caughtUp(d.open(readOnly))
		must(t, err)
		image := d.powerCut(faultfs.Survival{})
		wantError(t, "before the writer is back", ahead.comesTo(image.open(readOnly)), sift.ErrHistoryGone)
		recovered := image.open(roomy)
		for range 3 {
			wantError(t, "once it is", ahead.comesTo(recovered), sift.ErrHistoryGone)
			fill(t, recovered, g, state{}, 1)
			must(t, durable.comesTo(recovered))
		}
		// The writer's own feed syncs first.
		must(t, durable.comesTo(db), ahead.comesTo(d.powerCut(faultfs.Survival{}).open(roomy)))
	})
}

func TestAFeedsSyncHoldsNoWriterUpAndItsFailureFailsTheStore(t *testing.T) {
	t.Parallel()
	inBubble(t, "unsynced", func(t *testing.T) {
		d, g := newDisk(t), newGenerator(1, 40, 6, 50)
		db := d.open(keepingHistory(roomy))
		must(t, apply(db, true, g.batch()...))
		blocker, release := faultfs.On("*.log", faultfs.Sync).Nth(0).Block()
		d.Inject(blocker)
		ended := make(chan error)
		go func() { ended <- follower{}.comesTo(db) }()
		synctest.Wait()
		must(t, apply(db, true, g.batch()...))
		release(faultfs.Fault{Err: faultfs.ErrInjected, Effect: faultfs.PartEffect})
		wantError(t, "the feed", <-ended, sift.ErrFailed, faultfs.ErrInjected)
		wantError(t, "Sync", db.Sync(), sift.ErrFailed)
	})
}

// A write that meets a full disk may be whole in the log for a moment, and its number is used again.
func TestFollowersNoticeAWriteThatIsTakenBack(t *testing.T) {
	t.Parallel()
	inBubble(t, "full", func(t *testing.T) {
		d := newDisk(t)
		db := d.open(keepingHistory(roomy))
		reader := d.open(readOnly)
		next, stop := iter.Pull2(reader.Changes(t.Context(), sift.Position{}))
		defer stop()
		refuse := faultfs.On("*.log", faultfs.Write).Nth(0)
		blocker, release := faultfs.On("*.log", faultfs.Truncate).Nth(0).Block()
		d.Inject(func(op faultfs.Op) faultfs.Fault {
			if refuse(op) {
				return faultfs.Fault{Err: syscall.ENOSPC, Effect: faultfs.FullEffect}
			}
			return blocker(op)
		})
		written := make(chan error)
		go func() { written <- db.Put([]byte("a"), []byte("1")) }()
		synctest.Wait()
		_, err, _ := next()
		must(t, err, reader.Refresh())
		time.Sleep(time.Millisecond) // The second try has another time.
		release(faultfs.Fault{})
		must(t, <-written, db.Put([]byte("b"), []byte("2")), reader.Refresh())
		_, err, _ = next()
		wantError(t, "the feed", err, sift.ErrHistoryGone)
		wantState(t, reader, state{"a": "1", "b": "2"})
	})
}

func TestDamagedHistoryGivesNoWrongChangeAndCostsNoData(t *testing.T) {
	t.Parallel()
	for name, key := range map[string][]byte{"plain": nil, "encrypted": make([]byte, 32)} {
		inBubble(t, name, func(t *testing.T) {
			d, g, opts := newDisk(t), newGenerator(1, 20, 6, 6), keepingHistory(roomy)
			opts.Key = key
			db, states := d.open(opts), allowed{{}}
			for i := range 4 {
				if states = append(states, fill(t, db, g, states[i], 1)); i%2 == 1 {
					must(t, db.Flush())
				}
			}
			must(t, db.Close())
			try := func(what string, image disk, opts sift.Options) *sift.DB {
				opts.Key = key
				db := image.open(opts)
				f, err := follower{}.caughtUp(db)
				wantError(t, what, err, sift.ErrHistoryGone, sift.ErrCorrupt)
				wantError(t, what+", in Verify", db.Verify(t.Context()), sift.ErrCorrupt)
				wantState(t, db, states[4])
				must(t, states.check(f.state))
				return db
			}
			files, kept := d.Files(), d.paths("*.log")[:2]
			for i, name := range kept {
				for what, image := range map[string]disk{"missing": d.without(name), "replaced": d.with(name, files[kept[1-i]])} {
					db := try(name+" "+what, image, opts)
					must(t, apply(db, false, g.batch()...), db.Flush(), db.Close())
				}
				for off := 0; off < len(files[name]); off += stride(11) {
					what := fmt.Sprintf("%s at %d", path.Base(name), off)
					must(t, try(what+", flipped", d.with(name, flipped(files[name], off, 1<<(off%8))), readOnly).Close())
					must(t, try(what+", cut", d.with(name, files[name][:off]), readOnly).Close())
				}
			}
		})
	}
}

func TestFollowersReportDamageInALiveLog(t *testing.T) {
	t.Parallel()
	inBubble(t, "synced", func(t *testing.T) {
		d, g := newDisk(t), newGenerator(1, 20, 6, 6)
		db := d.open(keepingHistory(roomy))
		want := fill(t, db, g, state{}, 1)
		reader, name := d.open(readOnly), d.paths("*.log")[0]
		size := func() int { return len(strings.TrimRight(string(d.Files()[name]), "\x00")) }
		start := size()
		fill(t, db, g, want, 1)
		end := size()
		fill(t, db, g, want, 1)
		sound := d.Files()[name]
		for off := start; off < end; off++ {
			must(t, d.Overwrite(name, flipped(sound, off, 1)))
			wantError(t, "Refresh", reader.Refresh(), sift.ErrCorrupt)
			wantState(t, reader, want)
			for _, source := range []*sift.DB{db, reader} {
				wantError(t, "Changes", follower{}.comesTo(source), sift.ErrCorrupt)
			}
		}
		must(t, d.Overwrite(name, sound), reader.Refresh(), follower{}.comesTo(reader))
	})
}

func TestAFailedRefreshLeavesTheStoreAsItWasAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	inBubble(t, "tiny", func(t *testing.T) {
		d, g := newDisk(t), newGenerator(1, 40, 6, 120)
		db := d.open(tiny)
		reader, want := d.open(readOnly), state{}
		for n := range 60 {
			before := want
			want = fill(t, db, g, want, 2)
			synctest.Wait()
			d.Inject(faultfs.Match(func(faultfs.Op) bool { return true }).Nth(n % 20).Fail(injected))
			err := reader.Refresh()
			if d.Inject(nil); err != nil {
				wantError(t, "Refresh", err, faultfs.ErrInjected)
				wantState(t, reader, before)
				must(t, reader.Refresh())
			}
			wantState(t, reader, want)
		}
		if must(t, reader.Close(), db.Close()); d.OpenHandles() > 0 {
			t.Errorf("%d files are still open", d.OpenHandles())
		}
	})
}
