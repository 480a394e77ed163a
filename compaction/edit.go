package compaction

import (
	"github.com/siftkv/sift/internal/base"
)

// Share estimates the bytes of a table that lie in a range. The table is runs[run][table].
type Share func(run, table int, keys base.Range) (int64, error)

// Cut adds to an edit the removal of all that the job's runs hold in keys. Every input is
// clipped at the same keys in the same edit: a table left half read would bring back keys
// whose tombstones are gone. With move, what is cut goes to the job's oldest run.
func (j *Job) Cut(edit *Change, runs []Run, keys base.Range, move bool, share Share) error {
	for r, run := range runs {
		if !j.Owns(run.ID()) || move && run.ID() == j.Oldest {
			continue
		}
		for i, end := run.Span(keys); i < end; i++ {
			t := run[i]
			edit.Removed = append(edit.Removed, t)
			before, hasBefore := t.Bounds.Below(keys.Start)
			after, hasAfter := t.Bounds.Beyond(keys)
			for _, part := range [...]struct {
				keys base.Range
				kept bool
				run  RunID
			}{{before, hasBefore, t.Run}, {t.Bounds.Intersect(keys), move, j.Oldest}, {after, hasAfter, t.Run}} {
				if !part.kept {
					continue
				}
				bytes, err := share(r, i, part.keys)
				if err != nil {
					return err
				}
				edit.Added = append(edit.Added, piece(*t, part.run, part.keys, bytes))
			}
		}
	}
	return nil
}

func piece(t Table, run RunID, keys base.Range, bytes int64) *Table {
	if !keys.Covers(t.Bounds) {
		bytes = max(min(bytes, t.FileBytes-1), 1) // A clipped table must show as one.
		// What a range delete hides has nothing to do with the table's size.
		if t.Props.RangeDeletes == 0 {
			t.HiddenBytes = int64(float64(t.HiddenBytes) * float64(bytes) / float64(t.Bytes))
		}
		t.Bounds, t.Bytes = keys, bytes
	}
	t.Run = run
	return &t
}
