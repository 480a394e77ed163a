package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/engine/write"
)

// errRekeyed refuses a run that a Rekey overtook. A Compact may have passed too, after which no
// file under the old data key may appear.
var errRekeyed = errors.New("the data key has changed")

func isUnder(tree *files.Tree, dataKey base.Identity) bool {
	return !slices.ContainsFunc(tree.Tables, func(t *compaction.Table) bool { return t.Props.DataKey != dataKey }) &&
		!slices.ContainsFunc(tree.ValueFiles, func(f *compaction.ValueFile) bool { return f.DataKey != dataKey })
}

// addIngested puts a tree's one run above all others, as the commit after those that the edit flushes.
// No log has that commit, so the history ends.
func addIngested(edit *manifest.Edit, in *files.Tree) {
	edit.Flushed++
	for _, t := range in.Tables {
		t.Run = compaction.RunID(edit.Flushed)
	}
	edit.Added, edit.AddedValues = slices.Concat(in.Tables, edit.Added), slices.Concat(edit.AddedValues, in.ValueFiles)
	edit.Dropped = manifest.DropAll
}

// Ingest passes records to commit as one write: a batch if they fit a memtable, and otherwise a run.
//
// The caller's goroutine only reads them. One of the store's own does all the rest, so Close can end
// that and remove its files even while the records are blocked.
func (u *Upkeep) Ingest(ctx context.Context, records iter.Seq2[*base.Record, error], memory *cache.Cache, commit func(*write.Write) error) (err error) {
	batchBytes := min(u.MemtableBytes, base.MaxBatchBytes/2)
	f := newFeeder(ctx, int(min(max(batchBytes/chunksInFlight, memory.Usage().BudgetBytes/16), 128<<20))+1, memory.ChargeIngest)
	defer context.AfterFunc(u.open, func() { f.cancel(context.Cause(u.open)) })()
	var loaded chan error // nil while the records fit a batch
	defer func() {
		if f.cancel(err); loaded != nil {
			<-loaded
		}
		memory.ChargeIngest(-f.chargedBytes)
	}()
	count := 0
	for r, err := range records {
		if count++; err != nil {
			return err
		}
		if loaded == nil && int64(f.inFlightBytes+f.filling.bytes()+recordBytes(r)) > batchBytes {
			result := make(chan error, 1)
			if !u.group.start(func(context.Context) {
				err := u.ingest(f, commit)
				f.cancel(err)
				result <- err
				close(result)
			}) {
				return context.Cause(u.open)
			}
			loaded = result
		}
		if err := f.add(r); f.ctx.Err() != nil {
			return cmp.Or(ctx.Err(), context.Cause(f.ctx))
		} else if err != nil {
			return fmt.Errorf("entry %d: %w", count, err)
		}
	}
	if f.end(); loaded == nil {
		return commitChunks(ctx, f.full, commit)
	} else if err := <-loaded; err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

func commitChunks(ctx context.Context, chunks <-chan *chunk, commit func(*write.Write) error) error {
	w := &write.Write{Sync: true}
	for c := range chunks {
		if w.Count == 0 {
			w.Batch = c.Batch
		} else if err := w.Append(&c.Batch); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return commit(w)
}

func (u *Upkeep) ingest(f *feeder, commit func(*write.Write) error) error {
	ctx := f.ctx
	defer func() {
		if u.sweep(); u.space.lacksRoom() {
			u.maintainReserve(u.open)
		}
	}()
	// What the run makes dead can be counted only in tables.
	if err := cmp.Or(u.call(ctx, u.flush), u.merges.throttleRun(ctx)); err != nil {
		return err
	}
	if u.space.short.Load() {
		u.maintainReserve(ctx)
	}
	l := &loader{dir: u.Dir, tables: u.Tables, plan: u.planIngest(ctx), yield: func() error {
		if u.space.short.Load() {
			return u.space.errFull() // What room is left belongs to deletes.
		}
		return context.Cause(ctx)
	}}
	run, err := l.load(f)
	if err == nil {
		err = u.commitLoaded(ctx, l, run, commit)
	}
	u.merges.count(func(c *Counts) {
		if c.IngestBytes += l.writtenBytes; err == nil {
			c.Ingests, c.IngestUserBytes = c.Ingests+1, c.IngestUserBytes+l.userBytes
		}
	})
	return err
}

// commitLoaded commits a loader's run, or after a Rekey a copy of it.
func (u *Upkeep) commitLoaded(ctx context.Context, l *loader, run []*compaction.Table, commit func(*write.Write) error) error {
	l.takeValues(run)
	// From here on the files go with the last tree that has them: this one, unless they are installed.
	tree, err := u.Tables.OpenState(&manifest.State{Tables: run, Values: l.values})
	if err != nil {
		l.discard(run)
		return err
	}
	defer tree.Release()
	if err = u.commitRun(ctx, tree, commit); !errors.Is(err, errRekeyed) {
		return err
	}
	l.values = nil
	if run, err = l.merge(tree, func(t *task) { t.values, t.evicts = tree.Values, everyFile }); err != nil {
		return err
	}
	return u.commitLoaded(ctx, l, run, commit)
}

func (u *Upkeep) planIngest(ctx context.Context) func(base.Range, int64, int64) (*task, func()) {
	return func(keys base.Range, count, totalBytes int64) (*task, func()) {
		leave := u.Limits.merges.take(ctx)
		flushed, _ := u.flusher.state()
		tree := u.Catalog.RetainTree()
		s := u.merges.situation(tree)
		return &task{
			below: tree.Runs, now: s.Now, restingBits: u.Policy.BitsPerKey,
			format: u.Policy.FlushFormat(s.Runs, keys, count), tableBytes: u.Policy.IngestTableBytes(s, totalBytes),
			// Other writers go on, so more may lie below by the end, and the run's commit is not yet known.
			keepDead: true, newest: flushed,
		}, func() { tree.Release(); leave() }
	}
}

// commitRun makes a run the newest. Writers wait while what is left in the memtables is flushed below it.
func (u *Upkeep) commitRun(ctx context.Context, in *files.Tree, commit func(*write.Write) error) error {
	const runsAdded, mostFlushes = 2, 4
	err := u.merges.awaitRoomForRuns(ctx, runsAdded)
	for i := 0; i < mostFlushes && err == nil && u.space.unflushedBytes() > smallMemtableBytes; i++ {
		err = u.call(ctx, u.flush)
	}
	if err != nil {
		return err
	}
	touched := base.RangeDelete(in.Tables[0].Bounds.Hull(in.Tables[len(in.Tables)-1].Bounds))
	w := &write.Write{Batch: batch.Batch{Data: touched.Append(nil, 0)}, Sync: true, Installed: &read.KeySet{Run: &in.Runs[0]}}
	w.Install = func() error {
		if !isUnder(in, u.Dir.Keys.Current()) {
			return errRekeyed
		}
		if _, err := u.flusher.awaitFlushed(ctx, u.writers.Last()+1); err != nil { // It adds a run too.
			return err
		}
		if err := cmp.Or(u.merges.awaitRoomForRuns(ctx, runsAdded), u.space.admitRun(in), context.Cause(ctx)); err != nil {
			return err
		}
		u.noteWrite()
		return u.flusher.drainBelow(in)
	}
	return commit(w)
}

// admitRun refuses a run that would leave no room for the reserve, which must cover its files too.
func (s *space) admitRun(in *files.Tree) error {
	s.resizing.Lock()
	defer s.resizing.Unlock()
	if s.ample(s.room()) && !s.short.Load() {
		return nil
	}
	if !s.refill(max(s.largestFiles(in))) {
		return s.errFull()
	}
	return nil
}
