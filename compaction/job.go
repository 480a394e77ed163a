package compaction

import (
	"github.com/siftkv/sift/internal/base"
)

// Reason says why a job was picked.
type Reason string

// The reasons, most urgent first.
const (
	Requested  Reason = "requested"
	Expired    Reason = "expired tables"
	Resumed    Reason = "resumed"
	DeadSpace  Reason = "dead space"
	Idle       Reason = "idle"
	RunSizes   Reason = "run sizes"
	RunCount   Reason = "run count"
	Reads      Reason = "read debt"
	FilterBits Reason = "filter bits"
	TableCount Reason = "table count"
)

// Job is a merge of neighbouring runs, which no job picked later may touch until it ends.
// Jobs picked together may share a run, but never the same keys of it.
type Job struct {
	Reason         Reason
	Newest, Oldest RunID
	Steps          []Step
	Bytes          int64 // to rewrite
	CostBytes      int64 // the part of them that draws on the write budget
	Format         base.TableFormat
	Evicts         FileSet // value files whose values it copies, where it meets them

	// How far it has got, which only a Queue knows.
	waiting   []Step
	active    int // steps handed out and not finished
	leftBytes int64
	abandoned bool
	request   *Request // that it serves, if any
}

// Owns reports whether a run is one of the job's.
func (j *Job) Owns(run RunID) bool { return j.Oldest <= run && run <= j.Newest }

// Action is what a step does with the tables in its range.
type Action uint8

// The actions.
const (
	Rewrite Action = iota // merge them into new tables
	Move                  // put them in the oldest run as they are; they overlap nothing
	Drop                  // forget them; they hold nothing live and hide nothing
)

// Step is the part of a job that concerns one key range.
type Step struct {
	Action     Action
	Keys       base.Range
	Bytes      int64 // to rewrite
	TableBytes int64 // the size at which to cut its output
}

// Share estimates the bytes of a table that lie in a range. The table is runs[run][table].
type Share func(run, table int, keys base.Range) (int64, error)

// Cut adds to an edit the removal of all that the job's runs hold in keys. Every input is
// clipped at the same keys in the same edit: a table left half read would bring back keys
// whose tombstones are gone. With move, what is cut goes to the job's oldest run.
func (j *Job) Cut(edit *Change, runs []Run, keys base.Range, move bool, share Share) {
	for r, run := range runs {
		if !j.Owns(run.ID()) || move && run.ID() == j.Oldest {
			continue
		}
		for i, end := run.Span(keys); i < end; i++ {
			t := run[i]
			edit.Removed = append(edit.Removed, t)
			keep := func(run RunID, part base.Range) {
				bytes, err := share(r, i, part)
				if err != nil {
					bytes = t.Bytes / 2 // A guess will do, and whatever reads the table will report it.
				}
				edit.Added = append(edit.Added, piece(*t, run, part, bytes))
			}
			for _, rest := range outside(t.Bounds, keys) {
				keep(t.Run, rest)
			}
			if move {
				keep(j.Oldest, t.Bounds.Intersect(keys))
			}
		}
	}
}

// outside returns the parts of whole that lie before and after keys.
func outside(whole, keys base.Range) (parts []base.Range) {
	if before, ok := whole.Below(keys.Start); ok {
		parts = append(parts, before)
	}
	if after, ok := whole.Beyond(keys); ok {
		parts = append(parts, after)
	}
	return parts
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
	t.Run, t.Wrote = run, nil
	return &t
}
