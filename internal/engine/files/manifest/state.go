// Package manifest records which files make up a store. Its state is a plain value,
// and its file is a log of edits of which the first holds the whole state.
package manifest

import (
	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

// Log names a write-ahead log.
type Log struct {
	File     base.FileNum
	Identity base.Identity
}

// Summary is the fixed-size part of a State. Its encoding is its fields, in order.
type Summary struct {
	Settings base.Settings
	Flushed  base.Commit  // the last commit that the tables hold
	NextFile base.FileNum // no file has had this number or a greater one
	// Logs are the one that holds the commit after Flushed, and the one that takes over
	// when its memtable is full. Both must exist, so a stale manifest never passes.
	Logs [2]Log
}

// State is what a manifest says. Its tables never change; an edit replaces them.
type State struct {
	Summary
	Tables []*compaction.Table // sorted by compaction.Order
}

// Edit is an atomic change of state.
type Edit struct {
	Summary
	compaction.Change
}

// Apply returns the state after an edit, or false if the edit does not fit it.
func (s State) Apply(e *Edit) (State, bool) {
	tables, ok := e.Change.Apply(s.Tables)
	if !ok {
		return s, false
	}
	return State{e.Summary, tables}, true
}
