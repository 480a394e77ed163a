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
	"math"

	"github.com/siftkv/sift/internal/base"
)

// Policy is what stays fixed while a store is open.
type Policy struct {
	base.Settings
	TableBytes  int64 // the target size of a small run's tables
	EvenFilters bool  // no split of the filter budget, for comparison
}

// StopRuns is the number of runs that no flush takes a store past.
const StopRuns = 64

// shape is all that separates the strategies while writes go on.
type shape struct {
	// A run absorbs all newer runs once they are dial times the part of it that they
	// overlap. Above 1 that is tiering, with about dial+1 runs to a tier. Below 1 it is leveling.
	dial float64
	// Over maxRuns the cheapest merge starts, and from slowRuns on writers are slowed.
	maxRuns, slowRuns int
}

func (p Policy) shape() shape {
	switch p.Strategy {
	case base.Leveled:
		return shape{dial: 1.0 / 4, maxRuns: 10, slowRuns: 14}
	case base.Tiered:
		return shape{dial: 2.5, maxRuns: 24, slowRuns: 36}
	default:
		return shape{dial: lazyDial, maxRuns: 32, slowRuns: 48}
	}
}

const (
	// lazyDial waits for the cap on runs, unless they overlap little and so merge cheaply.
	lazyDial = 32
	// idleDial replaces the dial once writes stop, as far as the allowance goes.
	idleDial = 1.0 / 16
	// AllowancePerByte is how many bytes idle merges may write for each one flushed.
	AllowancePerByte = 8

	// The dead share of a key range at which it is rewritten.
	maxDeadShare     = 1.0 / 2
	maxIdleDeadShare = 1.0 / 4

	tablesPerRun  = 64
	maxTableBytes = 256 << 20
)

// Pressure returns how far merges have fallen behind, as a multiple of a write's flush time
// by which to delay it. It is what makes the limits on runs and dead space hold when writers
// are faster than merges.
func (p Policy) Pressure(runs []Run, now base.Time) int {
	const (
		slackTables = 32 // A few flushes, which can be most of a small store.
		slope, most = 160, 32
	)
	var size, dead float64
	for _, run := range runs {
		for _, t := range run {
			size, dead = size+float64(t.Bytes), dead+deadRecordBytes(t, now)
		}
	}
	excess := (dead-float64(slackTables*p.TableBytes))/max(size, 1) - maxDeadShare
	return max(len(runs)+1-p.shape().slowRuns, int(math.Ceil(min(max(slope*excess, 0), most))))
}

// ReadDebt prices the work that reads did in a table as the bytes that a merge handles in
// the same time. It is waste if the table could have been part of an older run.
func ReadDebt(negatives, falsePositives, seeks, blocksScanned int64) int64 {
	return 16*negatives + 256*falsePositives + 256*seeks + 48*blocksScanned
}

// jobOverheadBytes prices a job's syncs in the same way.
const jobOverheadBytes = 1 << 20

// Situation is all that the picker knows.
type Situation struct {
	Runs    []Run // newest first
	Running []*Job
	Debts   map[base.FileNum]int64 // from ReadDebt
	Now     base.Time
	Idle    bool // writes have stopped
	// Reopened says that a merge may have been cut short by Close or a crash.
	Reopened bool
	// Allowance is how many bytes may be merged just because writes have stopped.
	Allowance int64
}

// Reason says why a job was picked.
type Reason string

// The reasons, most urgent first.
const (
	Expired   Reason = "expired tables"
	Resumed   Reason = "resumed"
	DeadSpace Reason = "dead space"
	Idle      Reason = "idle"
	RunSizes  Reason = "run sizes"
	RunCount  Reason = "run count"
	Reads     Reason = "wasted reads"
	Requested Reason = "requested"
)

// Job is a merge of neighbouring runs, which no other job may touch until it ends.
type Job struct {
	Reason         Reason
	Newest, Oldest RunID
	Steps          []Step
	Bytes          int64 // to rewrite
	Format         base.TableFormat
}

// Owns reports whether a run is one of the job's.
func (j *Job) Owns(run RunID) bool { return j.Oldest <= run && run <= j.Newest }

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

// FlushTableBytes returns the size at which a flush cuts its tables. It grows with the store,
// since a sequential load keeps them for good.
func (p Policy) FlushTableBytes(runs []Run) int64 {
	const tablesPerStore = 512
	return min(max(totalBytes(runs)/tablesPerStore, p.TableBytes), maxTableBytes)
}
