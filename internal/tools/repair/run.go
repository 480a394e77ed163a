package repair

import (
	"sort"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/sstable"
)

// part is a salvaged table, clipped to bounds.
type part struct {
	table  *sstable.Salvaged
	bounds base.Range
}

// run is a merge.Source, forward only, over parts that are sorted and disjoint.
type run struct {
	parts   []part
	deletes base.Ranges

	keys base.Range
	next int                  // the part to enter
	iter *sstable.SalvageIter // nil outside a part
}

func (r *run) add(table *sstable.Salvaged, bounds base.Range) {
	r.parts = append(r.parts, part{table, bounds})
	r.deletes = table.Deletes.AppendClipped(r.deletes, bounds)
}

func (r *run) Seek(keys base.Range, _ bool) {
	r.keys, r.iter = keys, nil
	r.next = sort.Search(len(r.parts), func(i int) bool { return r.parts[i].bounds.EndsAfter(keys.Start) })
}

func (r *run) Next() ([]base.Record, error) {
	for {
		if r.iter != nil {
			if records, err := r.iter.Next(); len(records) > 0 || err != nil {
				return records, err
			}
		}
		if r.iter = nil; r.next == len(r.parts) {
			return nil, nil
		}
		p := r.parts[r.next]
		r.next, r.iter = r.next+1, new(sstable.SalvageIter)
		r.iter.Seek(p.table, p.bounds.Intersect(r.keys))
	}
}

func (r *run) HasRangeDeletes() bool { return len(r.deletes) > 0 }

func (r *run) Deleted(key []byte) (base.Range, bool, error) {
	deleted, ok := r.deletes.Find(key)
	return deleted, ok, nil
}
