package files

import (
	"slices"
	"sync/atomic"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/fence"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/sstable"
)

// Tree is a list of runs with their files open. It never changes.
type Tree struct {
	Runs              []Run // newest first
	Tables            []*compaction.Table
	Files             []*Table // one for each of Tables
	ValueFiles        []*compaction.ValueFile
	Values            Values
	tables            *Tables
	held              []*openFile // to release
	parts             []*Tree     // in place of Tables and Files, in a tree that Over made
	bytes, valueBytes int64
	historyBytes      int64 // of the state that it was opened for
	refs              atomic.Int64
}

// Run is a compaction.Run with its files open.
type Run struct {
	compaction.Run
	Files           []*Table
	starts          fence.List // of every table but the first
	HasRangeDeletes bool
}

// NewTree is OpenState for tables alone, sorted by compaction.Order.
func (s *Tables) NewTree(tables []*compaction.Table) (*Tree, error) {
	return s.OpenState(&manifest.State{Tables: tables})
}

// OpenState opens a state's files. The caller holds the tree's one reference. Calls that may
// open the same file must not overlap.
func (s *Tables) OpenState(state *manifest.State) (*Tree, error) {
	tables := state.Tables
	tree := &Tree{Tables: tables, Files: make([]*Table, len(tables)), ValueFiles: state.Values, Values: Values{}, tables: s}
	tree.historyBytes = state.History.Bytes()
	tree.refs.Store(1)
	if err := tree.open(state); err != nil {
		for _, f := range tree.held {
			f.release(closeOnly)
		}
		return nil, err
	}
	files := tree.Files
	for _, tables := range compaction.Runs(tables) {
		run := Run{Run: tables, Files: files[:len(tables)]}
		starts := make([][]byte, len(tables))
		for i, t := range tables {
			starts[i] = t.Bounds.Start
			run.HasRangeDeletes = run.HasRangeDeletes || t.Props.RangeDeletes > 0
		}
		run.starts = fence.New(starts[1:])
		tree.Runs, files = append(tree.Runs, run), files[len(tables):]
	}
	return tree, nil
}

func (t *Tree) open(state *manifest.State) error {
	tables := make(map[base.FileNum]*Table, len(t.Tables))
	for _, file := range DataFiles(*state) {
		f, err := t.tables.acquire(file)
		if err != nil {
			return err
		}
		t.held = append(t.held, f)
		if f.table != nil {
			tables[f.Num], t.bytes = f.table, t.bytes+f.Bytes
		} else if t.Values[f.Num] == nil {
			t.Values[f.Num], t.valueBytes = f.value, t.valueBytes+f.Bytes
		}
	}
	for i, table := range t.Tables {
		t.Files[i] = tables[table.File]
	}
	return nil
}

// Over returns a tree, for reads alone, with t's runs in front of older's. The caller has a
// reference to each, and gets the new tree's one.
func (t *Tree) Over(older *Tree) *Tree {
	both := &Tree{Runs: slices.Concat(t.Runs, older.Runs), Values: older.Values, parts: []*Tree{t.Retain(), older.Retain()}}
	return both.Retain()
}

// warmNew readies the tables that old lacks, if the store is being read. Beside a busy writer
// most tables are new, so reads would otherwise keep paying for the first use of one.
func (t *Tree) warmNew(old *Tree) {
	const maxBytes = 256 << 20 // More is an ingest, which may have left the page cache.
	if t.bytes-old.bytes > maxBytes || !slices.ContainsFunc(old.Files, func(f *Table) bool { return f.Reads() != compaction.Debt{} }) {
		return
	}
	known := make(map[*Table]bool, len(old.Files))
	for _, f := range old.Files {
		known[f] = true
	}
	for _, f := range t.Files {
		if !known[f] {
			f.Warm()
		}
	}
}

// Retain adds a reference, for a caller that has one.
func (t *Tree) Retain() *Tree {
	t.refs.Add(1)
	return t
}

// Release drops a reference. A writer then discards the files that no tree holds, and a
// reader closes them.
func (t *Tree) Release() {
	if t.refs.Add(-1) != 0 {
		return
	}
	for _, part := range t.parts {
		part.Release()
	}
	for _, f := range t.held {
		f.release(t.tables.discard)
	}
}

// Bytes returns the size of the tree's tables and value files.
func (t *Tree) Bytes() int64 { return t.bytes + t.valueBytes }

// ValueBytes returns the size of the value files alone.
func (t *Tree) ValueBytes() int64 { return t.valueBytes }

// Has reports whether a file is one of the tree's.
func (t *Tree) Has(num base.FileNum) bool {
	return slices.ContainsFunc(t.held, func(f *openFile) bool { return f.Num == num })
}

// DeadBytes estimates how much of the tree's files merges could free.
func (t *Tree) DeadBytes(now base.Time) (total int64) {
	dead := compaction.DeadBytes(compaction.Runs(t.Tables), now)
	for _, table := range t.Tables {
		total += int64(dead(table))
	}
	referred := compaction.ReferredBytes(t.Tables)
	for _, f := range t.ValueFiles {
		total += max(f.ValueBytes-referred[f.File], 0)
	}
	return min(total, t.Bytes())
}

// MayHold reports, without I/O, whether any table may have a record for key.
func (t *Tree) MayHold(key []byte, h filter.Hash) bool {
	for i := range t.Runs {
		run := &t.Runs[i]
		if at, ok := run.Find(key); ok && run.Files[at].MayHold(key, h) {
			return true
		}
	}
	return false
}

// Find returns the index of the table whose bounds hold key.
func (r *Run) Find(key []byte) (int, bool) {
	i := r.starts.Rank(key)
	if i == 0 {
		return 0, r.Run[0].Bounds.Contains(key)
	}
	return i, r.Run[i].Bounds.EndsAfter(key)
}

// Share estimates the bytes of the run's i'th table that lie in keys.
func (r *Run) Share(i int, keys base.Range) (int64, error) {
	t := r.Run[i]
	if keys.Covers(t.Bounds) {
		return t.Bytes, nil
	}
	part, err := r.Files[i].Estimate(t.Bounds.Intersect(keys), &sstable.Buffers{Uncached: true})
	return min(int64(part.Share*float64(t.FileBytes)), t.Bytes), err
}

// AppendRangeDeletes appends the parts of the run's range deletes that lie in keys.
func (r *Run) AppendRangeDeletes(dst []base.Range, keys base.Range) ([]base.Range, error) {
	for i, end := r.Span(keys); i < end; i++ {
		if t := r.Run[i]; t.Props.RangeDeletes > 0 {
			deletes, err := r.Files[i].RangeDeletes()
			if err != nil {
				return nil, err
			}
			dst = deletes.AppendClipped(dst, t.Bounds.Intersect(keys))
		}
	}
	return dst, nil
}

// Rank returns the index of the last table that starts at or before key, or 0.
func (r *Run) Rank(key []byte) int { return r.starts.Rank(key) }
