package compaction

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/sstable"
)

// RunID orders runs: the greater, the newer. A flushed run takes its last commit's
// number, and a merge puts its output in the oldest run that it reads.
type RunID uint64

// Table is the part of a table's file that lies within Bounds. Whatever the file holds
// outside them, range deletes included, is gone. A merge that has taken a range from the
// middle of a file leaves two Tables for it.
type Table struct {
	Bounds    base.Range
	Run       RunID
	File      base.FileNum
	Identity  base.Identity
	FileBytes int64
	Bytes     int64 // the estimated part of FileBytes within Bounds
	// HiddenBytes estimates the space in older runs that this table's records and range
	// deletes have made dead.
	HiddenBytes int64
	Props       sstable.Properties // of the whole file
	// Wrote is the value file that was written with a new table, if any. It is not stored.
	Wrote *ValueFile
}

// WrittenBytes returns the size of a new table and of its own value file.
func (t *Table) WrittenBytes() int64 {
	if t.Wrote != nil {
		return t.FileBytes + t.Wrote.FileBytes
	}
	return t.FileBytes
}

// WeightBytes returns the estimated size of the table's part of its file and of its large values.
func (t *Table) WeightBytes() int64 { return t.Bytes + t.Scale(t.Props.ValueBytes) }

func (t *Table) clipped() bool { return t.Bytes < t.FileBytes }

// Scale converts a count over the whole file to an estimate for this part of it.
func (t *Table) Scale(n int64) int64 {
	if !t.clipped() {
		return n
	}
	return int64(float64(n) * float64(t.Bytes) / float64(t.FileBytes))
}

// Order sorts tables by run, newest first, and then by key.
func Order(a, b *Table) int {
	if a.Run != b.Run {
		return cmp.Compare(b.Run, a.Run)
	}
	return bytes.Compare(a.Bounds.Start, b.Bounds.Start)
}

// Run is tables in key order, with bounds that do not overlap. It is never empty.
type Run []*Table

// ID returns the run's identifier.
func (r Run) ID() RunID { return r[0].Run }

// Span returns the interval of the tables that overlap keys.
func (r Run) Span(keys base.Range) (lo, hi int) {
	return base.Overlapping(len(r), func(i int) base.Range { return r[i].Bounds }, keys)
}

// Overlapping returns the tables that overlap keys.
func (r Run) Overlapping(keys base.Range) []*Table {
	lo, hi := r.Span(keys)
	return r[lo:hi:hi]
}

// Runs groups tables that are sorted by Order.
func Runs(tables []*Table) (runs []Run) {
	for start, i := 0, 1; i <= len(tables); i++ {
		if i == len(tables) || tables[i].Run != tables[start].Run {
			runs, start = append(runs, tables[start:i:i]), i
		}
	}
	return runs
}

func sum[T any, N int64 | float64](items []T, quantity func(T) N) (total N) {
	for _, item := range items {
		total += quantity(item)
	}
	return total
}

func runBytes(tables Run) int64 { return sum(tables, func(t *Table) int64 { return t.Bytes }) }

func totalBytes(runs []Run) int64 { return sum(runs, runBytes) }

// Change replaces some of a store's tables.
type Change struct {
	Removed []*Table // only their runs and the starts of their bounds count
	Added   []*Table
}

// Apply returns what a change makes of tables that are sorted by Order, or false if it does not fit them.
func (e *Change) Apply(before []*Table) ([]*Table, bool) {
	tables := slices.Clone(before)
	for _, removed := range e.Removed {
		i, found := slices.BinarySearchFunc(before, removed, Order)
		if !found {
			return nil, false
		}
		tables[i] = nil
	}
	tables = slices.DeleteFunc(tables, func(t *Table) bool { return t == nil })
	for _, added := range e.Added {
		i, _ := slices.BinarySearchFunc(tables, added, Order)
		overlaps := func(j int) bool {
			return j >= 0 && j < len(tables) && tables[j].Run == added.Run && tables[j].Bounds.Overlaps(added.Bounds)
		}
		if added.Bounds.Empty() || overlaps(i-1) || overlaps(i) {
			return nil, false
		}
		tables = slices.Insert(tables, i, added)
	}
	return tables, true
}
