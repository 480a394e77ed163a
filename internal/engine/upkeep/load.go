package upkeep

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
)

// A load turns any number of records, in any order, into one run, in bounded memory. One goroutine
// cuts the input into chunks, and another has those written side by side. While the input is in
// key order, their tables are the run. Otherwise they are scratch runs, and a merge of those is.
// Large values go to value files with their chunk, and a merge copies only their handles.

// maxFanIn scratch runs of like size are merged into one, which bounds the last merge's memory.
const maxFanIn = 128

// loader is the half of a load that makes its files, and owns them until it returns a run.
type loader struct {
	dir    *files.Directory
	tables *files.Tables // opens scratch runs, and discards them after their last use
	yield  func() error
	// plan returns a task for so many keys in a range, from an input that has had totalBytes so far.
	// done is called when that has been carried out.
	plan func(keys base.Range, count, totalBytes int64) (t *task, done func())

	runs                                []loadedRun // oldest first
	values                              []*compaction.ValueFile
	totalBytes, userBytes, writtenBytes int64
}

type loadedRun struct {
	tables []*compaction.Table
	level  int // how many merges it has been through
}

// load returns the run, whose handles may also lead to l.values. After an error it leaves no file.
func (l *loader) load(f *feeder) (run []*compaction.Table, err error) {
	inOrder := l.gather(f)
	if err = context.Cause(f.ctx); err == nil && !inOrder {
		err = l.mergeFrom(0, false)
	}
	for _, r := range l.runs {
		run = append(run, r.tables...)
	}
	if err != nil {
		l.discard(run)
		return nil, err
	}
	referred := compaction.ReferredBytes(run)
	l.discardValues(func(f *compaction.ValueFile) bool { return referred[f.File] == 0 })
	return run, nil
}

func (l *loader) discard(run []*compaction.Table) {
	(&RunWriter{Files: l.dir}).discard(run...)
	l.discardValues(func(*compaction.ValueFile) bool { return true })
}

func (l *loader) discardValues(unwanted func(*compaction.ValueFile) bool) {
	for _, f := range l.values {
		if unwanted(f) {
			l.dir.Discard(f.Name(), nil)
		}
	}
	l.values = slices.DeleteFunc(l.values, unwanted)
}

// gather has the chunks written, until the last or until the load is cancelled. Each has a goroutine,
// and those take turns with the loader in the order of the input.
func (l *loader) gather(f *feeder) (inOrder bool) {
	inOrder = true
	var inputBytes int64
	last := make(chan struct{})
	close(last)
	for c := f.next(); c != nil; c = f.next() {
		inOrder, inputBytes = c.inOrder, inputBytes+int64(len(c.Data))
		turn, done, totalBytes := last, make(chan struct{}), inputBytes
		last = done
		go func() {
			defer close(done)
			tables, err := l.write(c, totalBytes)
			<-turn
			l.keep(c, tables)
			f.free <- c
			for err == nil && l.levelIsFull() {
				err = l.mergeFrom(len(l.runs)-maxFanIn, true)
			}
			if err != nil {
				f.cancel(err)
			}
		}()
	}
	<-last
	return inOrder
}

func (l *loader) levelIsFull() bool {
	n := len(l.runs)
	return n >= maxFanIn && l.runs[n-maxFanIn].level == l.runs[n-1].level
}

func (l *loader) write(c *chunk, totalBytes int64) ([]*compaction.Table, error) {
	t, done := l.plan(c.keys, int64(c.Count), totalBytes)
	defer done()
	t.source, t.evicts = c, everyFile
	if !c.inOrder {
		t.makeScratch(int64(len(c.Data)))
	}
	c.writer.Files, c.writer.Yield = l.dir, l.yield
	return c.writer.write(t, c.keys)
}

// makeScratch cuts a run into several tables, whose bounds tell where to divide the next merge.
func (t *task) makeScratch(runBytes int64) {
	t.scratch, t.below, t.tableBytes = true, nil, min(t.tableBytes, max(runBytes/8, 1<<20))
}

func (l *loader) keep(c *chunk, tables []*compaction.Table) {
	l.totalBytes, l.userBytes = l.totalBytes+int64(len(c.Data)), l.userBytes+int64(c.UserBytes)
	l.writtenBytes += fileBytes(tables)
	if c.inOrder && len(l.runs) > 0 {
		l.runs[0].tables = append(l.runs[0].tables, tables...)
	} else {
		l.runs = append(l.runs, loadedRun{tables: tables})
	}
}

// takeValues has the loader own the value files that were written with some tables.
func (l *loader) takeValues(tables []*compaction.Table) {
	for _, t := range tables {
		if t.Wrote != nil {
			l.values, t.Wrote = append(l.values, t.Wrote), nil
		}
	}
}

// mergeFrom replaces the runs from the given one on with their merge.
func (l *loader) mergeFrom(first int, scratch bool) error {
	var inputs []*compaction.Table
	for i, run := range slices.Backward(l.runs[first:]) {
		for _, t := range run.tables {
			t.Run, inputs = compaction.RunID(i), append(inputs, t)
		}
	}
	tree, err := l.tables.NewTree(inputs)
	if err != nil {
		return err
	}
	defer l.dir.Sweep() //nolint:errcheck // The next sweep tries again.
	defer tree.Release()
	l.takeValues(inputs)
	merged, err := l.merge(tree, func(t *task) {
		if scratch {
			t.makeScratch(tree.Bytes())
		}
	})
	l.runs = append(l.runs[:first], loadedRun{merged, l.runs[first].level + 1})
	return err
}

// merge writes a tree's runs as one, on several goroutines. It passes its task to adjust first.
func (l *loader) merge(tree *files.Tree, adjust func(*task)) ([]*compaction.Table, error) {
	keys, count, starts := tree.Tables[0].Bounds, int64(0), make([][]byte, len(tree.Tables))
	for i, t := range tree.Tables {
		keys, count, starts[i] = keys.Hull(t.Bounds), count+t.Props.Keys, t.Bounds.Start
	}
	t, done := l.plan(keys, count, l.totalBytes)
	defer done()
	t.runs = tree.Runs
	adjust(t)
	slices.SortFunc(starts, bytes.Compare)
	parts := make([]base.Range, min(int64(Workers()), max(tree.Bytes()/t.tableBytes, 1)))
	for i := 1; i < len(parts); i++ {
		split := base.Successor(starts[i*len(starts)/len(parts)]) // An empty one would be open.
		parts[i-1].End, parts[i].Start = split, split
	}
	merged, err := (&RunWriter{Files: l.dir, Yield: l.yield}).write(t, parts...)
	l.writtenBytes += fileBytes(merged)
	return merged, err
}

// Load writes the values that records passes to add, in key order and with no handles, as the only run
// of a new store whose last commit is the given one. It keeps expired values, for that store's clock to judge.
func Load(ctx context.Context, dir *files.Directory, p compaction.Policy, last base.Commit, records func(add func(*base.Record) error) error) (run []*compaction.Table, err error) {
	const chunkBytes = 16 << 20
	f := newFeeder(ctx, chunkBytes, func(int64) {})
	l := &loader{dir: dir, yield: func() error { return context.Cause(f.ctx) }, plan: func(base.Range, int64, int64) (*task, func()) {
		return &task{run: compaction.RunID(last), newest: last, format: p.TableFormat, tableBytes: p.TableBytes}, func() {}
	}}
	var loading sync.WaitGroup
	loading.Go(func() { run, err = l.load(f) })
	defer func() { f.cancel(errAbandoned); loading.Wait() }() // records may panic.
	if failure := records(f.add); failure != nil {
		f.cancel(failure)
	}
	f.end()
	loading.Wait()
	return run, err
}
