// Package compaction decides which runs to merge, and merges them.
//
// Deciding is pure: [Policy.Pick] maps plain values to a [Job], so it can be simulated at
// any size. A job is a list of steps over disjoint key ranges. Each step replaces what
// some neighbouring runs hold in its range with tables in the oldest of them, and leaves
// a whole store behind. So steps run in any order or at once, need little spare disk, and
// are not repeated after a restart. A [Merger] writes the tables, for flushes too.
//
// This package is a part of the engine. Only package sift, package filter and the
// disk formats are stable.
package compaction

import (
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/manifest"
)

// Policy is what stays fixed while a store is open.
type Policy struct {
	base.Settings
	TableBytes  int64 // the target size of a small run's tables
	EvenFilters bool  // no split of the filter budget, for comparison
}

// Hard caps. Over MaxRuns the cheapest merge starts whatever the strategy; writers are
// slowed from SlowRuns on, and no flush takes a store past StopRuns.
const (
	MaxRuns  = 32
	SlowRuns = 36
	StopRuns = 48

	// The dead share of a key range at which it is rewritten. The first caps space
	// amplification at 2.
	maxDeadShare     = 1.0 / 2
	maxIdleDeadShare = 1.0 / 4
)

// dial is the one setting that separates the strategies: a run absorbs all newer runs
// once they are this many times the part of it that they overlap. Above 1 that is
// tiering, with about dial+1 runs to a tier. Below 1 it is leveling.
func (p Policy) dial() float64 {
	switch p.Strategy {
	case base.Leveled:
		return 1.0 / 4
	case base.Tiered:
		return 2.5
	default:
		return 14.5
	}
}

const (
	// idleDial replaces the dial once writes stop, as far as the allowance goes.
	idleDial = 1.0 / 16
	// AllowancePerByte is how many bytes idle merges may write for each one flushed.
	AllowancePerByte = 8

	tablesPerRun  = 32
	maxTableBytes = 256 << 20
)

// ReadDebt prices the work that reads did in a table as the bytes that a merge handles in
// the same time. It is waste if the table could have been part of an older run.
func ReadDebt(negatives, falsePositives, seeks, blocksScanned int64) int64 {
	return 16*negatives + 256*falsePositives + 256*seeks + 48*blocksScanned
}

// jobOverheadBytes prices a job's syncs in the same way.
const jobOverheadBytes = 1 << 20

// Situation is all that the picker knows.
type Situation struct {
	Runs    []manifest.Run // newest first
	Running []*Job
	Debts   map[base.FileNum]int64 // from ReadDebt
	Now     base.Time
	Idle    bool // writes have stopped
	// Allowance is how many bytes may be merged just because writes have stopped.
	Allowance int64
}

// Reason says why a job was picked.
type Reason string

// The reasons, most urgent first.
const (
	Expired   Reason = "expired tables"
	DeadSpace Reason = "dead space"
	RunSizes  Reason = "run sizes"
	RunCount  Reason = "run count"
	Reads     Reason = "wasted reads"
	Idle      Reason = "idle"
	Requested Reason = "requested"
)

// Job is a merge of neighbouring runs, which no other job may touch until it ends.
type Job struct {
	Reason         Reason
	Newest, Oldest manifest.RunID
	Steps          []Step
	Bytes          int64 // to rewrite
	Format         base.TableFormat
}

// Owns reports whether a run is one of the job's.
func (j *Job) Owns(run manifest.RunID) bool { return j.Oldest <= run && run <= j.Newest }

// Action is what a step does with the tables in its range.
type Action uint8

// The actions.
const (
	Rewrite Action = iota // merge them into new tables
	Move                  // put them in the oldest run as they are; they overlap nothing
	Drop                  // forget them; they hold nothing live and shadow nothing
)

// Step is the part of a job that concerns one key range.
type Step struct {
	Action     Action
	Keys       base.Range
	Bytes      int64 // to rewrite
	TableBytes int64 // the size at which to cut its output
}

// TableBytesFor returns the Policy.TableBytes that suits a memtable size. A flush makes a
// few tables, so that a merge of flushed runs can be cut into steps.
func TableBytesFor(memtableBytes int64) int64 { return min(max(memtableBytes/8, 4<<10), maxTableBytes) }
