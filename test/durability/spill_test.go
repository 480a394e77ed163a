package durability

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/siftkv/sift"
)

// A spill's tables hold old values under names like any table's, and recovery must ignore them.
func TestAcknowledgedWritesSurviveACrashDuringSpills(t *testing.T) {
	t.Parallel()
	for _, w := range []workload{adaptive, largeValues} {
		inBubble(t, w.name, func(t *testing.T) {
			var snapshots []*sift.Snapshot
			var spilledBytes int64
			shrink := func(r *run) error { r.options.MemoryBytes = 4 * r.options.MemtableBytes; return nil }
			hold := func(r *run) error {
				snapshot, err := r.db.NewSnapshot()
				snapshots = append(snapshots, snapshot)
				return err
			}
			awaitSpills := func(r *run) error {
				time.Sleep(2 * time.Second)
				spilledBytes = r.db.Stats().Views.SpilledBytes
				return nil
			}
			release := func(*run) (err error) {
				for _, snapshot := range snapshots {
					err = errors.Join(err, snapshot.Close())
				}
				return err
			}
			r, points := w.record(newDisk(t), bounds{acked: allowed{{}}}, slices.Concat(
				[]step{shrink, (*run).open},
				repeat(2, (*run).write, hold, (*run).write, hold, (*run).write, (*run).flush, awaitSpills),
				[]step{(*run).write, release, (*run).compact, (*run).close},
			))
			if spilledBytes == 0 || r.OpenHandles() > 0 {
				t.Fatalf("the workload spilled %d bytes, and left %d files open", spilledBytes, r.OpenHandles())
			}
			for i := 0; i < len(points); i += stride(7) {
				points[i].check(survivals(3, i)...)
			}
		})
	}
}
