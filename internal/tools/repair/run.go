package repair

import (
	"sort"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/sstable"
)

// piece is the part of a salvaged table that lies within bounds.
type piece struct {
	table  *sstable.Salvaged
	bounds base.Range
}

// run is a merge.Source, forward only, over pieces that are sorted and disjoint.
type run struct {
	pieces  []piece
	deletes base.Ranges

	keys base.Range
	next int                  // the piece to enter
	iter *sstable.SalvageIter // nil outside a piece
}

func (r *run) add(table *sstable.Salvaged, bounds base.Range) {
	r.pieces = append(r.pieces, piece{table, bounds})
	r.deletes = table.Deletes.AppendClipped(r.deletes, bounds)
}

func (r *run) Seek(keys base.Range, _ bool) {
	r.keys, r.iter = keys, nil
	r.next = sort.Search(len(r.pieces), func(i int) bool { return r.pieces[i].bounds.EndsAfter(keys.Start) })
}

func (r *run) Next() ([]base.Record, error) {
	for {
		if r.iter != nil {
			if records, err := r.iter.Next(); len(records) > 0 || err != nil {
				return records, err
			}
		}
		if r.iter = nil; r.next == len(r.pieces) {
			return nil, nil
		}
		p := r.pieces[r.next]
		r.next, r.iter = r.next+1, new(sstable.SalvageIter)
		r.iter.Seek(p.table, p.bounds.Intersect(r.keys))
	}
}

func (r *run) HasRangeDeletes() bool { return len(r.deletes) > 0 }

func (r *run) Deleted(key []byte) (base.Range, bool, error) {
	deleted, ok := r.deletes.Find(key)
	return deleted, ok, nil
}
