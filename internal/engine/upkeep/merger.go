package upkeep

import (
	"bytes"
	"errors"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/sstable"
)

// Files makes and unmakes table files.
type Files interface {
	CreateTable() (base.FileNum, vfs.File, error)
	// DiscardTable removes a table that no manifest names.
	DiscardTable(base.FileNum)
}

// Merger writes sorted runs. One goroutine at a time may use it.
type Merger struct {
	Files Files
	// Yield, if not nil, is called every millisecond or so. It may block to let other work
	// go first, or return an error to end the merge.
	Yield func() error
	// Helpers is how many more goroutines a large flush may use. They call Files and Yield too.
	Helpers int

	writer sstable.Writer
}

// Trim lets go of the buffers that merges reuse.
func (m *Merger) Trim() { m.writer = sstable.Writer{} }

const yieldEveryBytes = 512 << 10

// Commit receives a synced table, or nil if nothing was live, and the key range whose
// input it replaces. The table is the receiver's to discard.
type Commit func(replaces base.Range, table *compaction.Table) error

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
}

// Load writes the values in sources, newest first, as the only run of a new store whose
// last commit is the given one. It keeps expired values, for that store's clock to judge.
func (m *Merger) Load(p compaction.Policy, last base.Commit, sources ...merge.Source) ([]*compaction.Table, error) {
	return m.writeRun(&task{sources: sources, run: compaction.RunID(last), newest: last, format: p.TableFormat, tableBytes: p.TableBytes})
}

// writeRun returns all of a task's tables, or leaves none.
func (m *Merger) writeRun(t *task) ([]*compaction.Table, error) {
	var run []*compaction.Table
	err := m.merge(t, func(_ base.Range, table *compaction.Table) error {
		if table != nil {
			run = append(run, table)
		}
		return nil
	})
	if err != nil {
		m.discard(run)
		return nil, err
	}
	return run, nil
}

func (m *Merger) discard(run []*compaction.Table) {
	for _, t := range run {
		m.Files.DiscardTable(t.File)
	}
}

// Rewrite carries out a step, committing after each table.
func (m *Merger) Rewrite(job *compaction.Job, step compaction.Step, tree *files.Tree, now base.Time, commit Commit) error {
	t := &task{keys: step.Keys, now: now, run: job.Oldest, format: job.Format, tableBytes: step.TableBytes}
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
	return m.merge(t, commit)
}

// output is a table on its way to disk.
type output struct {
	replaces base.Range
	table    *compaction.Table // nil if there is nothing to write
	file     vfs.File
}

func (m *Merger) merge(t *task, commit Commit) error {
	var iter merge.Iter
	iter.Reset(t.sources)
	older := newOlder(t.below, t.keys, t.tableBytes)
	rest := t.keys
	record := iter.Seek(t.keys, false)

	// Each table is synced and committed while the next is being built.
	landed := make(chan error, 1)
	landed <- nil
	for more := true; more; {
		out := output{replaces: rest}
		var err error
		record, err = m.fill(t, &out, &iter, record, older)
		if more = record != nil; more {
			rest.Start = bytes.Clone(record.Key)
			out.replaces.End = rest.Start
		}
		if err == nil {
			err = m.finish(t, &out, older)
		}
		if err = errors.Join(<-landed, err); err != nil {
			m.abandon(&out)
			return err
		}
		go func() { landed <- m.land(&out, commit) }()
	}
	return <-landed
}

// fill adds records to a table until it is full, and returns the first that is left.
func (m *Merger) fill(t *task, out *output, iter *merge.Iter, record *base.Record, older *older) (*base.Record, error) {
	var tombstone base.Record
	for work := 0; record != nil; record = iter.Next() {
		if out.table != nil && m.writer.Size() >= t.tableBytes {
			return record, nil
		}
		if work += len(record.Key) + len(record.Value) + 64; work >= yieldEveryBytes && m.Yield != nil {
			if err := m.Yield(); err != nil {
				return nil, err
			}
			work = 0
		}
		if record.Live(t.now) {
			older.overwrite(record.Key)
		} else if older.delete(record.Key) {
			tombstone = base.Record{Kind: base.KindTombstone, Key: record.Key}
			record = &tombstone
		} else {
			continue
		}
		if out.table == nil {
			if err := m.begin(t, out, record.Key); err != nil {
				return nil, err
			}
		}
		if err := m.writer.Add(record); err != nil {
			return nil, err
		}
	}
	return nil, iter.Err()
}

func (m *Merger) begin(t *task, out *output, first []byte) error {
	num, file, err := m.Files.CreateTable()
	if err != nil {
		return err
	}
	out.file = file
	out.table = &compaction.Table{
		Bounds:    base.Range{Start: bytes.Clone(first)},
		TableInfo: compaction.TableInfo{Run: t.run, File: num, Identity: base.NewIdentity()},
	}
	m.writer.Reset(file, out.table.Identity, t.format, t.newest)
	return nil
}

// finish adds the range deletes that still shadow something, and writes the table out.
func (m *Merger) finish(t *task, out *output, older *older) (err error) {
	deletes := base.Ranges(slices.DeleteFunc(t.deletes.AppendClipped(nil, out.replaces),
		func(r base.Range) bool { return !older.deleteRange(r) }))
	switch {
	case out.table != nil:
		out.table.Bounds.End = base.Successor(m.writer.LastKey())
	case len(deletes) == 0:
		return nil
	default:
		if err := m.begin(t, out, deletes[0].Start); err != nil {
			return err
		}
		out.table.Bounds = deletes[0]
	}
	table := out.table
	if len(deletes) > 0 {
		table.Bounds = table.Bounds.Hull(deletes[0]).Hull(deletes[len(deletes)-1]).Clone()
	}
	table.Props, table.FileBytes, err = m.writer.Finish(deletes)
	table.Bytes, table.HiddenBytes = table.FileBytes, older.takeHidden()
	return err
}

func (m *Merger) land(out *output, commit Commit) error {
	if out.table != nil {
		if err := errors.Join(out.file.Sync(), out.file.Close()); err != nil {
			m.Files.DiscardTable(out.table.File)
			return err
		}
	}
	return commit(out.replaces, out.table)
}

func (m *Merger) abandon(out *output) {
	m.Trim()
	if out.table != nil {
		_ = out.file.Close() // The caller has the error that matters.
		m.Files.DiscardTable(out.table.File)
	}
}
