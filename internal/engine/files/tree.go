package files

import (
	"sync/atomic"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/fence"
)

// Tree is a list of runs with their files open. It never changes.
type Tree struct {
	Runs   []Run // newest first
	Tables []*compaction.Table
	Files  []*File // one for each of Tables
	set    *Set
	refs   atomic.Int64
}

// Run is a compaction.Run with its files open.
type Run struct {
	compaction.Run
	Files           []*File
	starts          fence.List // of every table but the first
	HasRangeDeletes bool
}

// NewTree opens tables that are sorted by compaction.Order. The caller holds the tree's
// one reference. Calls must not overlap.
func (s *Set) NewTree(tables []*compaction.Table) (*Tree, error) {
	tree := &Tree{Tables: tables, Files: make([]*File, len(tables)), set: s}
	tree.refs.Store(1)
	for i, t := range tables {
		var err error
		if tree.Files[i], err = s.acquire(t); err != nil {
			s.release(tree.Files[:i], false)
			return nil, err
		}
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

// Retain adds a reference, for a caller that has one.
func (t *Tree) Retain() *Tree {
	t.refs.Add(1)
	return t
}

// Release drops a reference. Files that no tree holds are then removed, unless the set
// is frozen.
func (t *Tree) Release() {
	if t.refs.Add(-1) == 0 {
		t.set.release(t.Files, true)
	}
}

// Bytes returns the size of the tree's files.
func (t *Tree) Bytes() (total int64) {
	seen := make(map[*File]bool, len(t.Files))
	for i, f := range t.Files {
		if !seen[f] {
			seen[f] = true
			total += t.Tables[i].FileBytes
		}
	}
	return total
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
	share, err := r.Files[i].Share(t.Bounds.Intersect(keys))
	return min(int64(share*float64(t.FileBytes)), t.Bytes), err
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

// Abandon closes the files of a tree that was never put to use, and removes none.
func (t *Tree) Abandon() { t.set.release(t.Files, false) }

// Rank returns the index of the last table that starts at or before key, or 0.
func (r *Run) Rank(key []byte) int { return r.starts.Rank(key) }
