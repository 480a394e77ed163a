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
// input it replaces. If it fails, the table is discarded.
type commitFunc func(replaces base.Range, table *compaction.Table) error

// task is one pass from its input to tables.
type task struct {
	// The input, newest first. Any of it may be missing.
	source    merge.Source
	memtables []*memtable.Memtable // clones
	runs      []files.Run
	deletes   base.Ranges // of the source and the memtables

	below      []files.Run
	now        base.Time
	run        compaction.RunID
	newest     base.Commit
	format     base.TableFormat
	tableBytes int64
	// restingBits, if not 0, is the bits a key for a table from whose first key on nothing is below.
	// Such a table will be moved and not merged.
	restingBits float64
	// lastOnly leaves out all the input but the last run, so that the rest only hides that one's records.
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

// open readies iter to walk the input, and returns the range deletes that the output for keys may need.
func (t *task) open(iter *merge.Iter, keys base.Range) (_ base.Ranges, err error) {
	var sources []merge.Source
	if t.source != nil {
		sources = append(sources, t.source)
	}
	for _, clone := range t.memtables {
		source := new(memtable.Source)
		source.Reset(clone)
		sources = append(sources, source)
	}
	deletes := t.deletes.AppendClipped(nil, keys)
	for i := range t.runs {
		sources = append(sources, read.NewMergeSource(&t.runs[i]))
		if t.lastOnly && i < len(t.runs)-1 {
			continue
		}
		if deletes, err = t.runs[i].AppendRangeDeletes(deletes, keys); err != nil {
			return nil, err
		}
	}
	iter.Reset(sources)
	return base.Union(deletes), nil
}

// write returns a task's tables for some ranges, or leaves none. The ranges are in order, and each has a goroutine.
func (w *RunWriter) write(t *task, parts ...base.Range) ([]*compaction.Table, error) {
	written, errs := make([][]*compaction.Table, len(parts)), make([]error, len(parts))
	write := func(w *RunWriter, i int) {
		errs[i] = w.merge(t, parts[i], func(_ base.Range, table *compaction.Table) error {
			if table != nil {
				written[i] = append(written[i], table)
			}
			return nil
		})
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

// discard gives up tables that no manifest names.
func (w *RunWriter) discard(run ...*compaction.Table) {
	for _, t := range run {
		w.Files.Discard(base.TableFile.Name(t.File), nil)
		if t.Wrote != nil {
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
	t := &task{now: now, run: job.Oldest, format: job.Format, tableBytes: step.TableBytes, values: tree.Values, evicts: job.Evicts.Has}
	for _, run := range tree.Runs {
		if run.ID() < job.Oldest {
			t.below = append(t.below, run)
		} else if job.Owns(run.ID()) {
			t.runs = append(t.runs, run)
			for _, input := range run.Overlapping(step.Keys) {
				t.newest = max(t.newest, input.Props.Commit)
			}
		}
	}
	return w.merge(t, step.Keys, commit)
}

// output is a table on its way to disk.
type output struct {
	replaces base.Range
	table    *compaction.Table // nil if there is nothing to write
	file     *files.File
	values   valueOutput
}

func (w *RunWriter) merge(t *task, keys base.Range, commit commitFunc) error {
	var iter merge.Iter
	deletes, err := t.open(&iter, keys)
	if err != nil {
		return err
	}
	older := newOlderRuns(t.below, keys, t.tableBytes)
	rest := keys
	record := iter.Seek(keys, false)

	// Each table is synced and committed while the next is being built.
	committed := make(chan error, 1)
	committed <- nil
	for more := true; more; {
		out := output{replaces: rest}
		record, err = w.fill(t, &out, &iter, record, older)
		if more = record != nil; more {
			rest.Start = bytes.Clone(record.Key)
			out.replaces.End = rest.Start
		}
		if err == nil {
			err = w.finish(t, &out, deletes, older)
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
		if t.lastOnly && iter.Source() < len(t.memtables)+len(t.runs)-1 {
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
func (w *RunWriter) finish(t *task, out *output, deletes base.Ranges, older *olderRuns) (err error) {
	deletes = slices.DeleteFunc(deletes.AppendClipped(nil, out.replaces),
		func(r base.Range) bool { w.pacer.pace(); return !t.keepDead && !older.deleteRange(r) })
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
	if out.table == nil {
		return commit(out.replaces, nil)
	}
	err := out.values.finish()
	if err == nil && !t.scratch {
		err = out.file.Sync()
	}
	if err = errors.Join(err, out.file.Close()); err == nil {
		err = commit(out.replaces, out.table)
	}
	if err != nil {
		w.discard(out.table)
	}
	return err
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
