package upkeep

import (
	"cmp"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
)

// Flush writes clones of memtables, newest first, as a run that is newer than all of tree,
// whose runs the situation has. It copies their large values, but for those in the kept logs.
func (w *RunWriter) Flush(p compaction.Policy, s compaction.Situation, tree *files.Tree, kept []*compaction.ValueFile, clones ...*memtable.Memtable) ([]*compaction.Table, error) {
	newest := clones[0].Commit()
	t := &task{memtables: clones, below: tree.Runs, now: s.Now, run: compaction.RunID(newest), newest: newest, restingBits: p.BitsPerKey}
	t.values, t.evicts = tree.Values, func(file base.FileNum) bool {
		return !slices.ContainsFunc(kept, func(log *compaction.ValueFile) bool { return log.File == file })
	}
	hull, count := clones[0].Hull(), 0
	for _, clone := range clones {
		t.deletes = append(t.deletes, clone.RangeDeletes()...)
		hull, count = hull.Hull(clone.Hull()), count+clone.Len()
	}
	t.deletes = base.Union(t.deletes)
	t.format, t.tableBytes = p.FlushFormat(s.Runs, hull, int64(count)), p.FlushTableBytes(s, hull)

	largest := slices.MaxFunc(clones, func(a, b *memtable.Memtable) int { return cmp.Compare(a.Bytes(), b.Bytes()) })
	// Each helper adds a table and its sync, so it needs half a table's work to pay for them.
	parts := min(int64(1+w.Helpers), max(2*largest.Bytes()/t.tableBytes, 1))
	if len(kept) > 0 {
		parts = 1 // Most of those bytes stay where they are.
	}
	return w.write(t, largest.Divide(int(parts))...)
}

// referredBytes returns how much of each log the clones' handles lead to.
func referredBytes(clones []*memtable.Memtable) map[base.FileNum]int64 {
	referred := map[base.FileNum]int64{}
	var source memtable.Source
	for _, clone := range clones {
		source.Reset(clone)
		source.Seek(base.Range{}, false)
		for records, _ := source.Next(); len(records) > 0; records, _ = source.Next() {
			for i := range records {
				if records[i].Large {
					h := records[i].Handle()
					referred[h.File] += h.StoredBytes
				}
			}
		}
	}
	return referred
}
