// Package manifest records which files make up a store. Its state is a plain value,
// and its file is a log of edits of which the first holds the whole state.
package manifest

import (
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

// Log names a write-ahead log.
type Log struct {
	File     base.FileNum
	Identity base.Identity
}

// Summary is the part of a State that every edit repeats.
type Summary struct {
	Settings base.Settings
	Flushed  base.Commit  // the last commit that the tables hold
	NextFile base.FileNum // no file has had this number or a greater one
	// Logs hold the commits after Flushed, oldest first. There are at least two, and the last is
	// unused until the one before it is full. All must exist, so a stale manifest never passes.
	// States share the slice, so replace it to change it.
	Logs []Log
	// Lineage tells apart commits that have the same number, as they may after a power cut or a
	// restore. Each writable Open draws a new one. It is 0 in format version 1.
	Lineage base.Identity
	// Store is the same for a store's whole life, and in its checkpoints.
	Store base.Identity
	// Earlier has the last commit of each recent lineage before this one, oldest first. It changes
	// only with the manifest, so an edit may leave it out.
	Earlier []base.Position
	// BudgetBytes is what optional merges may still write.
	BudgetBytes int64
}

// State is what a manifest says. Its tables never change; an edit replaces them.
type State struct {
	Summary
	Tables  []*compaction.Table // sorted by compaction.Order
	Values  []*compaction.ValueFile
	History History
}

// Edit is an atomic change of state.
type Edit struct {
	Summary
	compaction.Change
	RemovedValues, AddedValues []*compaction.ValueFile // of those removed, only the numbers count

	Kept    []KeptLog // are added to the history first
	Dropped int64     // and then this many of its oldest go
}

// Edit returns the edit that turns the zero State into this one.
func (s *State) Edit() *Edit {
	return &Edit{Summary: s.Summary, Change: compaction.Change{Added: s.Tables}, AddedValues: s.Values, Kept: s.History}
}

// Apply returns the state after an edit, or false if the edit does not fit it.
func (s State) Apply(e *Edit) (State, bool) {
	tables, ok := e.Apply(s.Tables)
	values, found := e.applyToValues(s.Values)
	history := append(slices.Clip(s.History), e.Kept...)
	if !ok || !found || e.Dropped < 0 || e.Dropped > int64(len(history)) {
		return s, false
	}
	next := State{e.Summary, tables, values, history[e.Dropped:]}
	if len(e.Earlier) == 0 {
		next.Earlier = s.Earlier
	}
	return next, true
}
