package durability

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// record plays a script on a healthy disk, and returns a crash point from before each
// operation that changes the disk, and one from the end.
func (w workload) record(d disk, from bounds, script []step) (*run, []crashPoint) {
	d.t.Helper()
	points := make(chan crashPoint, 1<<12)
	r := w.start(d, func(r *run, op faultfs.Op) faultfs.Fault {
		if op.Mutates() {
			points <- r.crashPoint(fmt.Sprintf("before operation %d, %v", len(points), op))
		}
		return faultfs.Fault{}
	})
	defer r.abandon()
	r.bounds = from
	for i, s := range script {
		if err := r.do(s); err != nil {
			d.t.Fatalf("step %d: %v", i, err)
		}
	}
	all := make([]crashPoint, len(points), len(points)+1)
	for i := range all {
		all[i] = <-points
	}
	return r, append(all, r.crashPoint("at the end"))
}

// abandon closes the store of a run that has ended early.
func (r *run) abandon() {
	if r.db != nil {
		_ = r.db.Close()
	}
}

// crashPoints records the whole workload, and checks that it did what it is meant to.
func (w workload) crashPoints(t *testing.T) []crashPoint {
	r, points := w.record(newDisk(t), bounds{acked: allowed{{}}}, w.script)
	manifests := map[string]bool{}
	for _, p := range points {
		for _, name := range p.image.paths("*.manifest") {
			manifests[name] = true
		}
	}
	if r.flushes < 3 || r.merges < 1 && !w.small || len(manifests) < 2 || r.OpenHandles() > 0 {
		t.Fatalf("the workload made %d flushes, %d merges and %d manifests, and left %d files open",
			r.flushes, r.merges, len(manifests), r.OpenHandles())
	}
	if w.valueBytes > base.LargeValueBytes && !w.small && !slices.ContainsFunc(points, crashPoint.hasBothKindsOfValueFile) {
		t.Fatal("the workload never had both a kept log and a copy of values")
	}
	if w.small && r.refusals < 2 {
		t.Fatalf("the disk refused only %d writes", r.refusals)
	}
	return points
}

func (p crashPoint) hasBothKindsOfValueFile() bool {
	return len(p.image.paths("*.val")) > 0 && len(p.image.paths("*.log")) > 4
}

// inBubble runs a subtest beside its siblings, on a simulated clock.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, test)
	})
}

func TestAcknowledgedWritesSurviveACrashAtEveryOperation(t *testing.T) {
	t.Parallel()
	for _, w := range []workload{adaptive, leveled, longKeys, smallDisk, largeValues, manyPieces, smallDiskOfValues} {
		inBubble(t, w.name, func(t *testing.T) {
			points, tried, images := w.crashPoints(t), 0, 0
			for i := 0; i < len(points); i += w.stride(17, stride) {
				tried++
				images += points[i].check(survivals(10, i)...)
			}
			t.Logf("%d crash points, %d images", tried, images)
		})
	}
}

// A killed process leaves bytes and names that are readable but not durable, so a power
// cut during or after the next recovery is the harder case.
func TestRecoverySurvivesACrashAtEveryOperation(t *testing.T) {
	t.Parallel()
	firstCrashes := map[string]func(p crashPoint, salt int) (disk, bounds){
		"after a kill": func(p crashPoint, _ int) (disk, bounds) { return p.image.killed(), p.bounds },
		"after a power cut": func(p crashPoint, salt int) (disk, bounds) {
			return p.image.powerCut(randomSurvival(salt)), bounds{acked: p.acked[:1], maybe: p.afterPowerCut()[1:]}
		},
	}
	for name, crash := range firstCrashes {
		for _, w := range []workload{adaptive, largeValues} {
			inBubble(t, w.name+" "+name, func(t *testing.T) {
				points, recoveries, tried, images := w.crashPoints(t), 0, 0, 0
				for i := 0; i < len(points); i += w.stride(53, slowStride) {
					image, from := crash(points[i], i)
					_, nested := w.record(image, from, []step{(*run).open, (*run).write})
					for j, p := range nested {
						p.when += ", in the recovery from a crash " + points[i].when
						p.copied, p.copyPromised = points[i].copied, points[i].copyPromised
						for _, cut := range []faultfs.Survival{{}, randomSurvival(i*len(points) + j)} {
							p.checkImage(fmt.Sprintf("a power cut %+v", cut), p.image.powerCut(cut), p.afterPowerCut())
							images++
						}
					}
					recoveries, tried = recoveries+1, tried+len(nested)
				}
				t.Logf("%d recoveries, %d crash points, %d images", recoveries, tried, images)
			})
		}
	}
}

// Until its first manifest is durable, a store has only a marker file to tell an
// interrupted creation from a loss. So this follows long chains of crashes, each in the Open
// after the last.
func TestCreationSurvivesAnyChainOfCrashes(t *testing.T) {
	t.Parallel()
	const length = 6
	chains, rng := 3000/stride(20), rand.New(rand.NewPCG(*seedFlag, 0))
	for chain := range chains {
		d := newDisk(t)
		for range length {
			var image disk
			crash, running := faultfs.Match(faultfs.Op.Mutates).Nth(rng.IntN(24)), d
			running.Inject(func(op faultfs.Op) faultfs.Fault {
				if crash(op) {
					image = running.killed()
				}
				return faultfs.Fault{}
			})
			running.holds(fmt.Sprint("chain ", chain), state{})
			if d = image; d.FS == nil {
				break
			}
			if rng.IntN(2) == 0 {
				d = d.powerCut(randomSurvival(rng.IntN(1 << 30)))
			}
		}
	}
	t.Logf("%d chains of up to %d crashes", chains, length)
}

// A process that is killed just after it names a checkpoint's manifest leaves a whole
// store of which that name is not yet durable.
func TestWritesToACheckpointLeftByACrashSurvive(t *testing.T) {
	t.Parallel()
	inBubble(t, "killed", func(t *testing.T) {
		for _, p := range adaptive.crashPoints(t) {
			target := p.image.sibling(checkpointName)
			if len(target.paths("*.manifest")) > 0 && !p.copyPromised {
				want := fill(t, target.open(tiny), newGenerator(1, 40, 6, 50), p.copied, 1)
				target.powerCut(faultfs.Survival{}).holds(p.when, want)
				return
			}
		}
		t.Fatal("no crash point lies between the rename and the end of Checkpoint")
	})
}

// Another program that makes or copies a directory seldom syncs its parent.
func TestDirectoryWhoseNameWasNeverSyncedKeepsItsStore(t *testing.T) {
	t.Parallel()
	d, g := newDisk(t), newGenerator(1, 40, 6, 50)
	db := d.open(roomy)
	want := fill(t, db, g, state{}, 3)
	checkpoint, copied := d.sibling(checkpointName), d.sibling("copy")
	must(t, d.Mkdir(checkpoint.dir, 0o755), db.Checkpoint(t.Context(), checkpoint.dir), db.Close())
	checkpoint.powerCut(faultfs.Survival{}).holds("a checkpoint", want)

	must(t, d.Mkdir(copied.dir, 0o755))
	for name, data := range d.own() {
		must(t, d.Overwrite(path.Join(copied.dir, path.Base(name)), data))
	}
	want = fill(t, copied.open(roomy), g, want, 1)
	copied.powerCut(faultfs.Survival{}).holds("a copy", want)
}
