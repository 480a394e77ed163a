// Package compaction decides which runs to merge, and in what order the work is done.
//
// It does no I/O, takes no lock and reads no clock, so it can be simulated at any size.
// [Policy.Pick] maps plain values to jobs, and a [Queue] hands their steps to workers.
// A [Job] is a list of steps over disjoint key ranges. Each step replaces what some
// neighbouring runs hold in its range with tables in the oldest of them, and leaves
// a whole store behind. So steps run in any order or at once, need little spare disk, and
// are not repeated after a restart.
//
// This package is a part of the engine. Only package sift, package filter and the
// disk formats are stable.
package compaction

import (
	"math"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// Policy is what stays fixed while a store is open.
type Policy struct {
	base.Settings
	TableBytes  int64 // the target size of a small run's tables
	EvenFilters bool  // no split of the filter budget, for comparison
}

// Situation is all that the picker knows.
type Situation struct {
	Runs    []Run // newest first
	Values  []*ValueFile
	Debts   map[base.FileNum]Debt
	Damaged map[base.FileNum]bool // files that a merge could not read
	Now     base.Time             // by which merges judge expiry
	Paused  bool                  // writes have stopped for a moment
	Idle    bool                  // they have stopped for long, or the user says that they have
	Asked   bool                  // the user is waiting for an idle store to come to rest
	// FreeBytes is the room left on the disk. Zero means unknown, so a full disk has 1.
	FreeBytes int64
	DataKey   base.Identity // under which new tables are encrypted, if they are

	// A Queue fills in the rest.

	Running     []*Job
	Reopened    bool  // a merge may have been cut short by Close or a crash
	BudgetBytes int64 // what optional merges may write
}

// StopRuns is the number of runs that no flush takes a store past.
const StopRuns = 64

// limits is all that separates the strategies while writes go on.
type limits struct {
	// A run absorbs all newer runs once they are sizeRatio times the part of it that they
	// overlap. Above 1 that is tiering, with about sizeRatio+1 runs to a tier. Below 1 it is leveling.
	sizeRatio float64
	// Over maxRuns the cheapest merge starts, and from slowRuns on writers are slowed.
	maxRuns, slowRuns int
}

const (
	// lazyRatio waits for the cap on runs, unless they overlap little and so merge cheaply.
	lazyRatio = 32
	// idleRatio applies once writes stop, as far as the budget goes.
	idleRatio = 1.0 / 16
	// doublingRatio lets a merge at least double its oldest run, so no byte is in many such merges.
	doublingRatio = 1
)

func (p Policy) limits(s Situation) limits {
	l := limits{sizeRatio: lazyRatio, maxRuns: 32, slowRuns: 48}
	switch p.Strategy {
	case base.Leveled:
		l = limits{sizeRatio: 1.0 / 4, maxRuns: 10, slowRuns: 14}
	case base.Tiered:
		l = limits{sizeRatio: 2.5, maxRuns: 24, slowRuns: 36}
	default:
	}
	for _, run := range s.Runs {
		if s.hasDamage(run) { // No merge removes it, nor the run above it.
			l.maxRuns, l.slowRuns = min(l.maxRuns+2, StopRuns-20), min(l.slowRuns+2, StopRuns-10)
		}
	}
	return l
}

// Pressure returns how far merges have fallen behind, as a multiple of a write's flush time
// by which to delay it. It is what makes the limits on runs and dead space hold when writers
// are faster than merges.
func (p Policy) Pressure(s Situation) int {
	const slope, most = 160, 32
	// Half a flush, which can be most of a small store, but at most a quarter of the free disk.
	slack := min(4*p.TableBytes, 8*s.maxTableBytes())
	tables := slices.Concat(s.Runs...)
	dead := sum(tables, s.freeable(func(t *Table) float64 { return deadRecordBytes(t, s.Now) }))
	excess := (dead-float64(slack))/float64(max(sum(tables, (*Table).WeightBytes), 1)) - s.maxDeadShare()
	return max(len(s.Runs)+1-p.limits(s).slowRuns, int(math.Ceil(min(max(slope*excess, 0), most))))
}

const (
	minTableBytes = 4 << 10
	maxTableBytes = 256 << 20
)

// TableBytesFor returns the Policy.TableBytes that suits a memtable size. A flush makes a
// few tables, so that a merge of flushed runs can be cut into steps.
func TableBytesFor(memtableBytes int64) int64 {
	return min(max(memtableBytes/8, minTableBytes), maxTableBytes)
}

// FlushTableBytes returns the size at which a flush of the given keys cuts its tables.
func (p Policy) FlushTableBytes(s Situation, keys base.Range) int64 {
	tables := int64(512)
	if !overlaps(s.Runs, keys) {
		tables = 128 // These move to the oldest run as they are, so they should be few.
	}
	return min(p.tableBytes(totalBytes(s.Runs), tables), s.maxTableBytes())
}

// IngestTableBytes is FlushTableBytes for an ingest that has had so much input.
func (p Policy) IngestTableBytes(s Situation, inputBytes int64) int64 {
	return min(p.tableBytes(totalBytes(s.Runs)+inputBytes, 128), s.maxTableBytes())
}

// tableBytes returns the size that cuts so many bytes into so many tables, or into a few
// dozen if the tables would be small.
func (p Policy) tableBytes(bytes, tables int64) int64 {
	const fewTables, smallBytes = 32, 1 << 20
	return min(max(p.TableBytes, min(bytes/fewTables, smallBytes), bytes/tables), maxTableBytes)
}

// maxTableBytes keeps tables small on a disk with little room, since a merge frees its input
// only a file at a time.
func (s Situation) maxTableBytes() int64 {
	if s.FreeBytes == 0 {
		return maxTableBytes
	}
	return min(max(s.FreeBytes/32, 32<<10), maxTableBytes)
}

func overlaps(runs []Run, keys base.Range) bool {
	return slices.ContainsFunc(runs, func(run Run) bool { return len(run.Overlapping(keys)) > 0 })
}
