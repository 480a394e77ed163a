package durability

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// workload is one life of a store, to be run in a synctest bubble.
type workload struct {
	name                       string
	strategy                   sift.Strategy
	windows                    bool
	keys, keyBytes, valueBytes int
	script                     []step
	small                      bool // the script sets the size of the disk
	key                        []byte
}

type step func(*run) error

var (
	// everything creates, rotates with and without unsynced records, flushes, merges by
	// itself and on request, checkpoints, closes and reopens.
	everything = slices.Concat(
		[]step{(*run).open},
		repeat(12, (*run).write),
		repeat(10, (*run).writeNoSync), []step{(*run).sync},
		repeat(8, (*run).writeNoSync, (*run).writeNoSync, (*run).write),
		[]step{(*run).flush, (*run).write, (*run).writeNoSync, (*run).checkpoint, (*run).compact},
		[]step{(*run).writeNoSync, (*run).close, (*run).open},
		repeat(6, (*run).write, (*run).writeNoSync),
		[]step{(*run).waitIdle, (*run).writeNoSync, (*run).close},
	)

	// Long keys make each manifest edit span many pages, and soon outgrow the manifest.
	manifestTurnover = slices.Concat(
		[]step{(*run).open},
		repeat(3, (*run).write, (*run).writeNoSync, (*run).flush),
		[]step{(*run).writeNoSync, (*run).rekey, (*run).write, (*run).compact, (*run).write, (*run).close},
	)

	// The rekeys follow an unsynced write, and then none.
	withRekeys = slices.Insert(slices.Clone(everything), 18, (*run).rekey, (*run).rekey)

	// A few large values fill a memtable, so this is everything in fewer writes.
	fewWrites = slices.Concat(
		[]step{(*run).open},
		repeat(4, (*run).write, (*run).writeNoSync, (*run).writeNoSync),
		[]step{(*run).flush, (*run).writeNoSync, (*run).checkpoint, (*run).compact, (*run).writeNoSync, (*run).close, (*run).open},
		[]step{(*run).write, (*run).writeNoSync, (*run).waitIdle, (*run).writeNoSync, (*run).close},
	)

	adaptive = workload{"adaptive", sift.Adaptive, false, 40, 6, 120, everything, false, nil}
	leveled  = workload{"leveled and encrypted, on Windows", sift.Leveled, true, 40, 6, 120, withRekeys, false, storeKey}
	longKeys = workload{"long keys, encrypted", sift.Tiered, false, 6, 6000, 40, manifestTurnover, false, storeKey}

	// Some logs are kept as value files, the others are copied from, and merges evict both kinds.
	largeValues = workload{"large values", sift.Leveled, false, 8, 6, 3 * base.LargeValueBytes / 2, fewWrites, false, nil}
	manyPieces  = workload{"values of several pieces, encrypted, on Windows", sift.Adaptive, true, 8, 6, base.PieceBytes, slices.Insert(slices.Clone(fewWrites), 6, (*run).rekey), false, storeKey}
)

func repeat(n int, steps ...step) []step { return slices.Repeat(steps, n) }

// run is a workload in progress.
type run struct {
	ledger
	disk
	*generator
	options  sift.Options
	db       *sift.DB // nil while closed
	injector faultfs.Injector
	small    bool
	// hurry ends the slowness of tables. Reclaiming and rescuing make them under a mutex, and a
	// wait for one would stop the simulated clock.
	hurry func()

	copied       state // what the checkpoint holds, if it exists; guarded by the ledger
	copyPromised bool
	flushes      int64
	merges       int64
}

// start readies a run, in which inject sees every file operation.
func (w workload) start(d disk, inject func(*run, faultfs.Op) faultfs.Fault) *run {
	d.key = w.key
	r := &run{disk: d, generator: newGenerator(uint64(w.strategy), w.keys, w.keyBytes, w.valueBytes), options: tiny}
	r.options.Compaction, r.options.MemtableBytes = w.strategy, max(tiny.MemtableBytes, 4*int64(w.valueBytes))
	r.settle(state{})
	slowly, hurry := context.WithCancel(context.Background())
	if r.hurry, r.small = hurry, w.small; r.small {
		hurry()
		r.options.MemtableBytes = smallDiskMemtableBytes
	}
	if w.windows {
		d.FollowWindowsRules()
	}
	// Slow tables make writes overlap flushes and merges, in much the same order each time.
	slow := faultfs.On("*.sst", faultfs.Create)
	r.injector = func(op faultfs.Op) faultfs.Fault {
		if slow(op) && slowly.Err() == nil {
			select {
			case <-time.After(5 * stepTime / 2):
			case <-slowly.Done():
			}
		}
		return inject(r, op)
	}
	d.Inject(r.injector)
	return r
}

const stepTime = time.Millisecond

func (r *run) do(s step) error {
	err := s(r)
	time.Sleep(stepTime)
	synctest.Wait()
	return err
}

// open checks what the store shows, which from then on must never be lost.
func (r *run) open() (err error) {
	if r.db, err = r.tryOpen(r.options); err != nil {
		return err
	}
	got, err := scan(r.db)
	if err != nil {
		return errors.Join(err, r.close())
	}
	if err := r.afterKill().check(got); err != nil {
		return err
	}
	r.settle(got)
	return nil
}

func (r *run) write() error       { return r.ledger.write(r.db, false, r.batch()...) }
func (r *run) writeNoSync() error { return r.ledger.write(r.db, true, r.batch()...) }
func (r *run) sync() error        { return r.covered(r.db.Sync()) }
func (r *run) flush() error       { return r.covered(r.db.Flush()) }
func (r *run) compact() error     { return r.covered(r.db.Compact(context.Background(), sift.Range{})) }
func (r *run) waitIdle() error    { return r.covered(r.db.WaitIdle(context.Background())) }

// rekey changes the data key, the logs and the manifest. With the same key, every image opens alike.
func (r *run) rekey() error { return r.covered(r.db.Rekey(context.Background(), r.key)) }

func (r *run) close() error {
	db, work := r.db, r.db.Stats().Compaction
	r.db, r.flushes, r.merges = nil, r.flushes+work.Flushes, r.merges+work.Merges
	return r.covered(db.Close())
}

// covered takes the result of a call that makes every earlier write durable.
func (r *run) covered(err error) error {
	if err == nil {
		r.settle(r.current())
	}
	return err
}

const checkpointName = "checkpoint"

func (r *run) checkpoint() error {
	target := r.sibling(checkpointName)
	r.update(func() { r.copied = r.current() })
	err := r.db.Checkpoint(context.Background(), target.dir)
	r.update(func() { r.copyPromised = err == nil })
	return err
}

// crashPoint is a disk at one moment, and what the store had promised by then.
type crashPoint struct {
	when  string
	image disk
	bounds
	copied       state
	copyPromised bool
	full         bool // recovery finds no free byte
}

func (r *run) crashPoint(when string) (p crashPoint) {
	r.update(func() {
		p = crashPoint{when, r.killed(), r.bounds, r.copied, r.copyPromised, r.small && len(r.acked[0]) > 0}
	})
	return p
}

// survivals returns n ways for power to fail: the four extremes, then random ones.
func survivals(n, salt int) []faultfs.Survival {
	all := []faultfs.Survival{{}, {Entries: 1}, {Sectors: 1}, {Sectors: 1, Entries: 1}}
	for i := len(all); i < n; i++ {
		all = append(all, randomSurvival(salt*n+i))
	}
	return all[:n]
}

func randomSurvival(salt int) faultfs.Survival {
	return faultfs.Survival{Sectors: []float64{0.5, 0.9, 0.98}[salt%3], Entries: 0.5, Seed: *seedFlag<<32 + uint64(salt)}
}

// check recovers from a kill and from each power cut, and returns how many images that was.
func (p crashPoint) check(cuts ...faultfs.Survival) (images int) {
	p.image.t.Helper()
	p.checkImage("a kill", p.image.killed(), p.afterKill())
	for _, cut := range cuts {
		p.checkImage(fmt.Sprintf("a power cut %+v", cut), p.image.powerCut(cut), p.afterPowerCut())
	}
	return 1 + len(cuts)
}

func (p crashPoint) checkImage(crash string, image disk, states allowed) {
	image.t.Helper()
	if p.full {
		image.squeeze()
	}
	image.holds(crash+" "+p.when, states...)
	if p.copied == nil {
		return
	}
	_, err := image.sibling(checkpointName).recoverTo(allowed{p.copied}, readOnly)
	if err != nil && (p.copyPromised || !errors.Is(err, fs.ErrNotExist)) {
		image.t.Fatalf("the checkpoint after %s %s: %v", crash, p.when, err)
	}
}
