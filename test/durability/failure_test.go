package durability

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// outage is a way for a disk to fail, from some operation on.
type outage struct {
	effect  faultfs.Effect
	forGood bool
	full    bool // it says that it is full, though it claims to have room
}

func (o outage) String() string {
	return fmt.Sprint(map[bool]string{false: "once", true: "for good"}[o.forGood], " with ", o.effect, map[bool]string{true: " as if full"}[o.full])
}

var outages = []outage{
	{effect: faultfs.NoEffect}, {effect: faultfs.PartEffect}, {effect: faultfs.FullEffect},
	{effect: faultfs.NoEffect, forGood: true}, {effect: faultfs.FullEffect, forGood: true},
	{effect: faultfs.PartEffect, full: true},
}

// breaker starts an outage at the nth operation to which it applies.
type breaker struct {
	outage
	n     int64
	seen  atomic.Int64
	first atomic.Pointer[faultfs.Op]
}

func (b *breaker) inject(op faultfs.Op) faultfs.Fault {
	// The effect makes no difference to the others, so they would only repeat a case.
	applies := b.effect == faultfs.NoEffect || op.Kind == faultfs.Write || op.Kind == faultfs.Sync ||
		b.effect == faultfs.FullEffect && op.Mutates()
	if applies && b.seen.Add(1)-1 == b.n {
		b.first.Store(&op)
	} else if !b.forGood || b.first.Load() == nil {
		return faultfs.Fault{}
	}
	if b.full {
		return faultfs.Fault{Err: errors.Join(faultfs.ErrInjected, syscall.ENOSPC), Effect: b.effect}
	}
	return faultfs.Fault{Err: faultfs.ErrInjected, Effect: b.effect}
}

func (b *breaker) String() string {
	return fmt.Sprintf("operation %d, %v, failed %v", b.n, b.first.Load(), b.outage)
}

// stepsAfterOutage is enough to fill a memtable, and so to need the work that failed.
const stepsAfterOutage = 12

// survive runs the workload into an outage and somewhat beyond. Then it mends the disk,
// reopens and writes, checking a crash at each stage. It returns the number of images
// checked, which is 0 if the workload ended first.
func (w workload) survive(t *testing.T, b *breaker) (images int) {
	r := w.start(newDisk(t), func(r *run, op faultfs.Op) faultfs.Fault {
		fault := b.inject(op)
		if fault.Err != nil && b.full {
			r.hurry()
		}
		return fault
	})
	defer r.abandon()
	check := func(when string) {
		images += r.crashPoint(fmt.Sprint(when, " after ", b)).check(faultfs.Survival{}, randomSurvival(int(b.n)))
	}
	attempt := func(s step) {
		if err := r.do(s); err != nil && !errors.Is(err, faultfs.ErrInjected) && (!w.small || !isRefusal(err)) {
			t.Fatalf("%v: an error does not carry the cause: %v", b, err)
		}
	}
	for i, past := 0, 0; i < len(w.script) && past < stepsAfterOutage; i++ {
		attempt(w.script[i])
		if b.first.Load() != nil {
			if past++; r.db == nil {
				break
			}
		}
	}
	if b.first.Load() == nil {
		return 0
	}
	if r.db != nil {
		if _, err := wrongAnswer(r.db, r.current(), r.keys, faultfs.ErrInjected); err != nil {
			t.Fatalf("%v: %v", b, err)
		}
		check("while open")
		attempt((*run).close)
	}
	if n := r.OpenHandles(); n > 0 {
		t.Fatalf("%v: %d files were left open", b, n)
	}
	check("once closed")
	r.Inject(nil)
	r.SetCapacity(-1)
	if err := r.do((*run).open); err != nil {
		t.Fatalf("%v: reopen: %v", b, err)
	}
	must(t, r.do((*run).write))
	check("once reopened")
	return images
}

func TestAnErrorAtEveryOperationLosesNothing(t *testing.T) {
	t.Parallel()
	for _, w := range []workload{adaptive, longKeys, smallDisk, largeValues} {
		for _, o := range outages {
			if w.small && o.forGood {
				continue // It would end the workload before anything was reclaimed.
			}
			inBubble(t, fmt.Sprint(w.name, " ", o), func(t *testing.T) {
				tried, images, step := 0, 0, w.stride(61, slowStride)
				if w.small && o.effect == faultfs.NoEffect {
					step *= 3 // Most are reads and looks at the free space. The other outages miss no change.
				}
				for n := int(*seedFlag) % step; ; n += step {
					checked := w.survive(t, &breaker{outage: o, n: int64(n)})
					if checked == 0 {
						break
					}
					tried, images = tried+1, images+checked
				}
				t.Logf("%d failed operations, %d images", tried, images)
			})
		}
	}
}

func TestAnErrorAtEveryOperationOfRecoveryLosesNothing(t *testing.T) {
	t.Parallel()
	for _, o := range outages {
		inBubble(t, o.String(), func(t *testing.T) {
			points, tried, images := adaptive.crashPoints(t), 0, 0
			for i := 0; i < len(points); i += 11 * slowStride(23) {
				for n := 0; ; n++ {
					checked := points[i].failRecovery(&breaker{outage: o, n: int64(n)})
					if checked == 0 {
						break
					}
					tried, images = tried+1, images+checked
				}
			}
			t.Logf("%d failed operations, %d images", tried, images)
		})
	}
}

// failRecovery is survive for an Open of the image.
func (p crashPoint) failRecovery(b *breaker) (images int) {
	t := p.image.t
	p.image = p.image.killed()
	before, holdsData := p.image.stored(), len(p.current()) > 0
	p.image.Inject(b.inject)
	db, err := p.image.tryOpen(tiny)
	p.image.Inject(nil)
	if err == nil {
		must(t, db.Close())
	}
	if b.first.Load() == nil {
		must(t, err)
		return 0
	}
	p.when = fmt.Sprintf("after %v in the recovery from a kill %s", b, p.when)
	if err != nil {
		wantError(t, p.when, err, faultfs.ErrInjected)
		after := p.image.stored()
		for name, data := range before {
			if kept, ok := after[name]; holdsData && (!ok || string(kept) != string(data)) {
				t.Fatalf("%s: a failed Open changed %s", p.when, name)
			}
		}
		if holdsData && !b.forGood && len(after) != len(before) {
			t.Fatalf("%s: a failed Open left files behind", p.when)
		}
	}
	if n := p.image.OpenHandles(); n > 0 {
		t.Fatalf("%s: %d files were left open", p.when, n)
	}
	return p.check(faultfs.Survival{}, faultfs.Survival{Entries: 1}, randomSurvival(int(b.n)))
}

// wantFailed checks the state after a failed write to the log or manifest.
func wantFailed(t *testing.T, db *sift.DB, want state) {
	t.Helper()
	for what, err := range map[string]error{
		"Err": db.Err(), "Put": db.Put([]byte("late"), nil), "Sync": db.Sync(), "Flush": db.Flush(),
		"an unsynced Apply": apply(db, true, edit{key: "late"}),
	} {
		wantError(t, what, err, sift.ErrFailed, faultfs.ErrInjected)
	}
	wantState(t, db, want)
}

// The failed sync is Linux's: its pages stay readable, so the next Open finds a record
// that is not on the disk.
func TestFailedLogWriteOrSyncStopsWritesUntilReopen(t *testing.T) {
	t.Parallel()
	for _, kind := range []faultfs.Kind{faultfs.Write, faultfs.Sync} {
		inBubble(t, string(kind), func(t *testing.T) {
			r := healthyRun(t)
			must(t, r.write(), r.writeNoSync())
			r.Inject(faultfs.On("*.log", kind).Nth(0).Fail(faultfs.Fault{Err: faultfs.ErrInjected, Effect: faultfs.PartEffect}))
			wantError(t, "the write", r.write(), sift.ErrFailed, faultfs.ErrInjected)
			wantFailed(t, r.db, r.current())
			wantError(t, "Close", r.close(), sift.ErrFailed)
			for i, s := range []step{(*run).open, (*run).write, (*run).writeNoSync} {
				must(t, s(r))
				r.crashPoint(fmt.Sprint("after step ", i)).check(survivals(20, i)...)
			}
		})
	}
}

func TestFailedManifestUpdateKeepsOldAndNewFiles(t *testing.T) {
	t.Parallel()
	for _, kind := range []faultfs.Kind{faultfs.Write, faultfs.Sync} {
		for _, effect := range []faultfs.Effect{faultfs.NoEffect, faultfs.PartEffect, faultfs.FullEffect} {
			for name, work := range map[string]step{"flush": (*run).flush, "merge": (*run).compact} {
				inBubble(t, fmt.Sprint(name, " ", kind, " with ", effect), func(t *testing.T) {
					r := healthyRun(t)
					must(t, r.write(), r.write(), r.write(), r.flush(), r.write(), r.write(), r.write())
					if name == "merge" {
						must(t, r.do((*run).flush))
					}
					var atFailure atomic.Pointer[[]string]
					fail := faultfs.On(openManifest, kind).Nth(0)
					r.Inject(func(op faultfs.Op) faultfs.Fault {
						if !fail(op) {
							return faultfs.Fault{}
						}
						atFailure.Store(new(r.paths("sift-*")))
						return faultfs.Fault{Err: faultfs.ErrInjected, Effect: effect}
					})
					wantError(t, name, r.do(work), sift.ErrFailed, faultfs.ErrInjected)
					wantFailed(t, r.db, r.current())
					wantError(t, "Close", r.close(), sift.ErrFailed)
					kept := strings.Join(r.paths("sift-*"), " ")
					for _, name := range *atFailure.Load() {
						if !strings.Contains(kept, name) {
							t.Errorf("%s was removed", path.Base(name))
						}
					}
					r.crashPoint("once closed").check(survivals(20, 0)...)
				})
			}
		}
	}
}

// A failed Checkpoint empties the caller's directory and gives it back. No power cut may
// bring a part of the copy back with it.
func TestCrashAfterAFailedCheckpointLeavesAWholeStoreOrNone(t *testing.T) {
	t.Parallel()
	inBubble(t, "into an empty directory", func(t *testing.T) {
		r := healthyRun(t)
		must(t, r.write(), r.flush(), r.write())
		n := 0
		for ; ; n++ {
			target := r.sibling(fmt.Sprint("copy", n))
			target.mkdir()
			b := &breaker{n: int64(n)}
			r.Inject(b.inject)
			err := r.db.Checkpoint(context.Background(), target.dir)
			if r.Inject(nil); b.first.Load() == nil {
				must(t, err)
				break
			}
			for _, cut := range survivals(12, n) {
				_, found := target.powerCut(cut).recoverTo(allowed{r.current()}, readOnly)
				if found != nil && (err == nil || !errors.Is(found, fs.ErrNotExist)) {
					t.Fatalf("a power cut %+v after %v: %v", cut, b, found)
				}
			}
		}
		t.Logf("%d failed operations", n)
	})
}
