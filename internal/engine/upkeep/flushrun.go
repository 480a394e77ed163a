package upkeep

import (
	"cmp"
	"slices"
	"sync"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
)

// Flush writes clones of memtables, newest first, as a run that is newer than all of tree.
func (m *Merger) Flush(p compaction.Policy, tree *files.Tree, now base.Time, clones ...*memtable.Memtable) ([]*compaction.Table, error) {
	newest, runs := clones[0].Commit(), compaction.Runs(tree.Tables)
	t := &task{below: tree.Runs, now: now, run: compaction.RunID(newest), newest: newest}
	hull, count := clones[0].Hull(), 0
	for _, clone := range clones {
		t.deletes = append(t.deletes, clone.RangeDeletes()...)
		hull, count = hull.Hull(clone.Hull()), count+clone.Len()
	}
	t.deletes = base.Union(t.deletes)
	t.tableBytes = p.FlushTableBytes(compaction.Situation{Runs: runs}, hull)
	t.format = p.FlushFormat(runs, hull, int64(count))

	largest := slices.MaxFunc(clones, func(a, b *memtable.Memtable) int { return cmp.Compare(a.Bytes(), b.Bytes()) })
	// Each helper adds a table and its sync, so it needs half a table's work to pay for them.
	parts := largest.Divide(int(min(int64(1+m.Helpers), max(2*largest.Bytes()/t.tableBytes, 1))))
	written, errs := make([][]*compaction.Table, len(parts)), make([]error, len(parts))
	var helpers sync.WaitGroup
	for i := 1; i < len(parts); i++ {
		helper := &Merger{Files: m.Files, Yield: m.Yield}
		helpers.Go(func() { written[i], errs[i] = helper.flushPart(*t, parts[i], clones) })
	}
	written[0], errs[0] = m.flushPart(*t, parts[0], clones)
	helpers.Wait()
	run := slices.Concat(written...)
	if err := cmp.Or(errs...); err != nil {
		m.discard(run)
		return nil, err
	}
	return run, nil
}

func (m *Merger) flushPart(t task, keys base.Range, clones []*memtable.Memtable) ([]*compaction.Table, error) {
	t.keys = keys
	for _, clone := range clones {
		source := new(memtable.Source)
		source.Reset(clone)
		t.sources = append(t.sources, source)
	}
	return m.writeRun(&t)
}
