package durability

import (
	"fmt"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

const (
	smallDiskBytes         = 200 << 10 // most of which is the store's reserve
	smallDiskMemtableBytes = 16 << 10
)

// smallDisk fills a disk, is killed with unsynced writes in its log, reopens with no room for a
// flush, deletes, wins the space back, and meets a disk that another program has filled.
var smallDisk = workload{
	name: "small disk", strategy: sift.Leveled, keys: 60, keyBytes: 6, valueBytes: 1200, small: true,
	script: slices.Concat(
		[]step{(*run).open, (*run).limitDisk, (*run).fillDisk, (*run).flushIfRoom},
		[]step{(*run).deleteOne, (*run).deleteOneNoSync, (*run).kill, (*run).openFull},
		[]step{(*run).deleteOneNoSync, (*run).kill, (*run).openFull, (*run).deleteOne},
		[]step{(*run).deleteMost, (*run).writeIfRoom, (*run).limitDisk, (*run).waitIdle, (*run).write, (*run).writeNoSync},
		[]step{(*run).fillByAnother, (*run).writeIfRoom, (*run).deleteOne, (*run).kill, (*run).openFull},
		[]step{(*run).limitDisk, (*run).write, (*run).close},
	),
}

var smallDiskOfValues = workload{
	name: "small disk of large values", strategy: sift.Leveled, keys: 80, keyBytes: 6, valueBytes: 5000, small: true, script: smallDisk.script,
}

func (r *run) limitDisk() error {
	if r.SetCapacity(smallDiskBytes); r.valueBytes > base.LargeValueBytes {
		r.SetCapacity(2 * smallDiskBytes) // The reserve also covers a value file.
	}
	return nil
}

func (r *run) fillByAnother() error { r.squeeze(); return nil }
func (r *run) openFull() error      { r.squeeze(); return r.open() }
func (r *run) writeIfRoom() error   { return unlessRefused(r.write()) }
func (r *run) flushIfRoom() error   { return unlessRefused(r.flush()) }

func unlessRefused(err error) error {
	if isRefusal(err) {
		return nil
	}
	return err
}

func (r *run) fillDisk() error {
	for i, key := range r.keys {
		if err := r.do(func(*run) error { return r.ledger.write(r.db, i%3 > 0, r.put(key)) }); err != nil {
			return unlessRefused(err)
		}
	}
	return nil
}

func (r *run) deleteFirst(noSync bool) error {
	keys := append(r.current().keys(), "none")
	return r.ledger.write(r.db, noSync, edit{key: keys[0]})
}

func (r *run) deleteOne() error       { return r.deleteFirst(false) }
func (r *run) deleteOneNoSync() error { return r.deleteFirst(true) }

// deleteMost leaves a key here and there, so that tables have to be rewritten.
func (r *run) deleteMost() error {
	var batch []edit
	for i := 0; i+5 < len(r.keys); i += 5 {
		batch = append(batch, edit{key: r.keys[i+1], end: r.keys[i+5]})
	}
	return r.ledger.write(r.db, true, batch...)
}

// kill carries on with the disk as a killed process would leave it.
func (r *run) kill() error {
	image, promised := r.killed(), r.bounds
	r.Inject(nil)
	_ = r.close() // The image has what counts.
	r.update(func() { r.disk, r.bounds = image, promised })
	r.Inject(r.injector)
	return nil
}

// What an Open shows must last, even if the disk has no room for it to write anything.
func TestRecoveryOnAFullDiskSurvivesACrashAtEveryOperation(t *testing.T) {
	t.Parallel()
	for _, reserve := range []bool{true, false} {
		inBubble(t, fmt.Sprint("reserve=", reserve), func(t *testing.T) {
			points, tried := adaptive.crashPoints(t), 0
			for i := 0; i < len(points); i += stride(37) {
				image := points[i].image.killed()
				if len(points[i].current()) == 0 {
					continue
				}
				if !reserve {
					image = image.without(path.Join(image.dir, base.ReserveName))
				}
				_, nested := smallDisk.record(image, points[i].bounds, []step{(*run).openFull, (*run).sync})
				for j, p := range nested {
					if j%4 == i%4 || j == len(nested)-1 {
						p.when += ", in the recovery from a kill " + points[i].when
						p.checkImage("a power cut", p.image.powerCut(faultfs.Survival{}), p.afterPowerCut())
						tried++
					}
				}
			}
			t.Logf("%d images", tried)
		})
	}
}

// Such a store has no log of its own, and time or a call may ask for a flush meanwhile.
func TestStoreThatOpenedWithNoRoomAtAllTakesWritesOnceThereIsSome(t *testing.T) {
	t.Parallel()
	inBubble(t, "after a flush was due", func(t *testing.T) {
		r := healthyRun(t)
		r.hurry()
		must(t, r.write(), r.writeNoSync(), r.kill(), r.RemoveAll(path.Join(r.dir, base.ReserveName)), r.openFull())
		time.Sleep(time.Minute)
		if flushErr, writeErr := r.flush(), r.deleteOne(); !isRefusal(flushErr) || !isRefusal(writeErr) {
			t.Fatalf("with no room, Flush gives %v, and a delete %v", flushErr, writeErr)
		}
		r.SetCapacity(-1)
		must(t, r.write(), r.flush(), r.write())
		r.crashPoint("once there was room").check(survivals(6, 0)...)
	})
}
