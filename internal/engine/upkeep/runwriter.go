package upkeep

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/sstable"
)

// Files makes and unmakes table files, as a files.Directory does.
type Files interface {
	New(base.FileKind) (*files.File, error)
	Discard(name string, file io.Closer)
}

// RunWriter writes sorted runs. One goroutine at a time may use it.
type RunWriter struct {
	Files Files
	// Yield, if not nil, is called every millisecond or so. It may block to let other work
	// go first, or return an error to end the writing.
	Yield func() error
	// Helpers is how many more goroutines a large flush may use. They call Files and Yield too.
	Helpers int

	table          sstable.Writer
	pacer          pacer
	unyieldedBytes int
}

// These count a record as its size and a little more.
const (
	paceEveryBytes  = 8 << 10
	yieldEveryBytes = 512 << 10
)

// commitFunc receives a synced table, or nil if nothing was live, and the key range whose
// input it replaces. The table is the receiver's to discard.
type commitFunc func(replaces base.Range, table *compaction.Table) error

// task is one pass from sources to tables.
type task struct {
	sources    []merge.Source
	deletes    base.Ranges // the sources' own
	keys       base.Range
	below      []files.Run
	now        base.Time
	run        compaction.RunID
	newest     base.Commit
	format     base.TableFormat
	tableBytes int64
	// restingBits, if not 0, is the bits a key for a table from whose first key on nothing is below.
	// Such a table will be moved and not merged.
	restingBits float64
	// lastOnly leaves out the records of all sources but the last, so that they only hide its own.
	lastOnly bool
	// keepDead keeps every tombstone and range delete, whatever is below.
	keepDead bool
	// scratch tables are read once and dropped, so they get no filter, compression or sync.
	scratch bool
	// evicts reports whether the values in one of these files are to be copied into a new one. If it
	// is nil, records stay as they are and no value file is written.
	evicts func(base.FileNum) bool
	values files.Values
}

func (t *task) addMemtable(clone *memtable.Memtable) {
	source := new(memtable.Source)
	source.Reset(clone)
	t.sources = append(t.sources, source)
}

func (t *task) addRuns(runs []files.Run) {
	for i := range runs {
		t.sources = append(t.sources, read.NewMergeSource(&runs[i]))
	}
}

// writeParts is writeRun with a goroutine for each of some ranges, which are in order.
func (w *RunWriter) writeParts(t *task, parts []base.Range, addSources func(*task)) ([]*compaction.Table, error) {
	written, errs := make([][]*compaction.Table, len(parts)), make([]error, len(parts))
	write := func(w *RunWriter, i int) {
		part := *t
		part.keys = parts[i]
		addSources(&part)
		written[i], errs[i] = w.writeRun(&part)
	}
	var helpers sync.WaitGroup
	for i := 1; i < len(parts); i++ {
		helpers.Go(func() { write(&RunWriter{Files: w.Files, Yield: w.Yield}, i) })
	}
	write(w, 0)
	helpers.Wait()
	run := slices.Concat(written...)
	if err := cmp.Or(errs...); err != nil {
		w.discard(run...)
		return nil, err
	}
	return run, nil
}

// writeRun returns all of a task's tables, or leaves none.
func (w *RunWriter) writeRun(t *task) ([]*compaction.Table, error) {
	var run []*compaction.Table
	err := w.merge(t, func(_ base.Range, table *compaction.Table) error {
		if table != nil {
			run = append(run, table)
		}
		return nil
	})
	if err != nil {
		w.discard(run...)
		return nil, err
	}
	return run, nil
}

// discard gives up tables that no manifest names. Any may be nil.
func (w *RunWriter) discard(run ...*compaction.Table) {
	for _, t := range run {
		if t != nil {
			w.Files.Discard(base.TableFile.Name(t.File), nil)
		}
		if t != nil && t.Wrote != nil {
			w.Files.Discard(t.Wrote.Name(), nil)
		}
	}
}

func fileBytes(run []*compaction.Table) (total int64) {
	for _, t := range run {
		total += t.WrittenBytes()
	}
	return total
}

// rewrite carries out a step, committing after each table.
func (w *RunWriter) rewrite(job *compaction.Job, step compaction.Step, tree *files.Tree, now base.Time, commit commitFunc) error {
	t := &task{keys: step.Keys, now: now, run: job.Oldest, format: job.Format, tableBytes: step.TableBytes}
	t.values, t.evicts = tree.Values, job.Evicts.Has
	var deletes []base.Range
	for i := range tree.Runs {
		run := &tree.Runs[i]
		if run.ID() < job.Oldest {
			t.below = tree.Runs[i:]
			break
		}
		if !job.Owns(run.ID()) {
			continue
		}
		for _, input := range run.Overlapping(step.Keys) {
			t.newest = max(t.newest, input.Props.Commit)
		}
		var err error
		if deletes, err = run.AppendRangeDeletes(deletes, step.Keys); err != nil {
			return err
		}
		t.sources = append(t.sources, read.NewMergeSource(run))
	}
	t.deletes = base.Union(deletes)
	return w.merge(t, commit)
}

// output is a table on its way to disk.
type output struct {
	replaces base.Range
	table    *compaction.Table // nil if there is nothing to write
	file     *files.File
	values   valueOutput
}

func (w *RunWriter) merge(t *task, commit commitFunc) error {
	var iter merge.Iter
	iter.Reset(t.sources)
	older := newOlderRuns(t.below, t.keys, t.tableBytes)
	rest := t.keys
	record := iter.Seek(t.keys, false)

	// Each table is synced and committed while the next is being built.
	committed := make(chan error, 1)
	committed <- nil
	for more := true; more; {
		out := output{replaces: rest}
		var err error
		record, err = w.fill(t, &out, &iter, record, older)
		if more = record != nil; more {
			rest.Start = bytes.Clone(record.Key)
			out.replaces.End = rest.Start
		}
		if err == nil {
			err = w.finish(t, &out, older)
		}
		if err = errors.Join(<-committed, err); err != nil {
			w.abandon(&out)
			return err
		}
		go func() { committed <- w.syncAndCommit(t, &out, commit) }()
	}
	return <-committed
}

// fill adds records to a table until it is full, and returns the first that is left.
func (w *RunWriter) fill(t *task, out *output, iter *merge.Iter, record *base.Record, older *olderRuns) (*base.Record, error) {
	var tombstone base.Record
	for work := 0; record != nil; record = iter.Next() {
		if out.table != nil && (w.table.Size() >= t.tableBytes || out.values.full(t.tableBytes)) {
			return record, nil
		}
		if work += len(record.Key) + len(record.Value) + 64; work >= paceEveryBytes {
			if err := w.pace(work); err != nil {
				return nil, err
			}
			work = 0
		}
		if t.lastOnly && iter.Source() < len(t.sources)-1 {
			continue
		}
		live := record.Outcome(t.now) == base.Live
		if !older.add(record.Key, live) && !t.keepDead {
			continue
		}
		if !live {
			tombstone = base.Record{Kind: base.KindTombstone, Key: record.Key}
			record = &tombstone
		}
		if out.table == nil {
			if err := w.begin(t, out, record.Key); err != nil {
				return nil, err
			}
		}
		if record.IsLarge() {
			var err error
			if record, err = w.storeValue(t, out, record); err != nil {
				return nil, err
			}
		}
		if err := w.table.Add(record); err != nil {
			return nil, err
		}
	}
	return nil, iter.Err()
}

// pace lets other goroutines run, after so much work.
func (w *RunWriter) pace(workBytes int) error {
	w.pacer.pace()
	if w.unyieldedBytes += workBytes; w.unyieldedBytes < yieldEveryBytes || w.Yield == nil {
		return nil
	}
	w.unyieldedBytes = 0
	return w.Yield()
}

func (w *RunWriter) begin(t *task, out *output, first []byte) error {
	file, err := w.Files.New(base.TableFile)
	if err != nil {
		return err
	}
	out.file = file
	out.table = &compaction.Table{
		Bounds: base.Range{Start: bytes.Clone(first)},
		Run:    t.run, File: file.Num, Identity: base.NewIdentity(),
	}
	format := t.format
	w.table.Overlaps = slices.ContainsFunc(t.below, func(run files.Run) bool { return run.Run[len(run.Run)-1].Bounds.EndsAfter(first) })
	if t.restingBits > 0 && !w.table.Overlaps {
		format.BitsPerKey = t.restingBits
	}
	if t.scratch {
		format.Filter, format.Snappy = base.NoFilter, false
	}
	w.table.Reset(file, out.table.Identity, file.Keys, format, t.newest)
	return nil
}

// finish adds the range deletes that still hide something, and writes the table out.
func (w *RunWriter) finish(t *task, out *output, older *olderRuns) (err error) {
	deletes := base.Ranges(slices.DeleteFunc(t.deletes.AppendClipped(nil, out.replaces),
		func(r base.Range) bool { w.pacer.pace(); return !t.keepDead && !older.deleteRange(r) }))
	switch {
	case out.table != nil:
		out.table.Bounds.End = base.Successor(w.table.LastKey())
	case len(deletes) == 0:
		return nil
	default:
		if err := w.begin(t, out, deletes[0].Start); err != nil {
			return err
		}
		out.table.Bounds = deletes[0]
	}
	table := out.table
	if len(deletes) > 0 {
		table.Bounds = table.Bounds.Hull(deletes[0]).Hull(deletes[len(deletes)-1]).Clone()
	}
	table.Props, table.FileBytes, err = w.table.Finish(deletes)
	table.Bytes, table.HiddenBytes = table.FileBytes, older.takeHidden()
	return err
}

func (w *RunWriter) syncAndCommit(t *task, out *output, commit commitFunc) error {
	if out.table != nil {
		err := out.values.finish()
		if err == nil && !t.scratch {
			err = out.file.Sync()
		}
		if err = errors.Join(err, out.file.Close()); err != nil {
			w.discard(out.table)
			return err
		}
	}
	return commit(out.replaces, out.table)
}

func (w *RunWriter) abandon(out *output) {
	w.table = sstable.Writer{} // It is part way through a table.
	if out.table != nil {
		w.Files.Discard(out.file.Name(), out.file)
	}
	if file := out.values.file; file != nil {
		w.Files.Discard(file.Name(), file)
	}
}
