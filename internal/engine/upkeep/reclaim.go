package upkeep

import (
	"cmp"
	"context"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/wal"
)

// failedReclaim is a try at reclaiming that did not win enough. Each may read the whole store.
type failedReclaim struct {
	after     reclaimable
	room      int64
	notBefore time.Time
	// awaitedBytes is how much must yet be written, or made dead, to bring the next try forward.
	awaitedBytes int64
}

// reclaimable changes when more of the store is dead, or can be removed.
type reclaimable struct{ unflushedBytes, deadBytes, openBytes int64 }

func (s *space) reclaimable() reclaimable {
	return reclaimable{s.unflushedBytes(), s.Catalog.Tree().DeadBytes(s.Views.Clock.Confirmed()), s.Tables.Bytes()}
}

// leastGain is the part of a table that must be dead for it to be rewritten.
const leastGain = 64

// worthTrying reports whether another try could do better than the last, and is due. One that may
// spare a delete its refusal always is. The others wait until writes have changed enough of the
// store, or else take at most a fifth of the time.
func (s *space) worthTrying(lastChance bool) bool {
	due := s.lastFailed.awaitedBytes <= 0 || !time.Now().Before(s.lastFailed.notBefore)
	return (due || lastChance) && s.reclaimable() != s.lastFailed.after || due && min(s.room(), ampleBytes) > s.lastFailed.room+writeMarginBytes
}

// hiddenBy estimates the bytes of tables that a batch makes dead.
func (s *space) hiddenBy(writes []byte) int64 {
	tree := s.Catalog.RetainTree()
	defer tree.Release()
	older := newOlderRuns(tree.Runs, base.Range{}, 0)
	for r := (batch.Reader{Rest: writes}); r.Next(); {
		if r.Record.Kind == base.KindRangeDelete {
			older.deleteRange(r.Record.Range())
		} else {
			older.add(r.Record.Key, false)
		}
	}
	return older.takeHidden()
}

// reclaim spends the reserve on dropping dead data, until a waiting write of the given size fits and
// merges have room to do the rest.
//
// A merge may have to write a table for each run before it frees a file. Here tables are rewritten
// one by one, each without what newer data hides, so that one table's room is enough.
func (s *space) reclaim(ctx context.Context, writeBytes int64, lastChance bool) error {
	// A write is logged, and reserved for. One that an empty store could not take is worth no history.
	if s.wantedBytes = 2 * writeBytes; s.wantedBytes > s.room()+s.Catalog.Tree().Bytes()+s.Catalog.HistoryBytes() {
		s.wantedBytes = 0
	}
	if err := s.dropHistory(); err != nil {
		return err
	}
	start := time.Now()
	worthTrying := s.worthTrying(lastChance)
	if !worthTrying && s.short.Load() { // With a whole reserve, at least a flush will fit.
		return nil
	}
	s.Logger.Warn("sift: the disk is full; dropping dead data")
	defer s.merges.hold()()
	// What is kept lets the next Open in, should the process die before the rest is taken back.
	s.spendReserve(minSlackBytes / 4)
	err := s.drainIfWorthwhile()
	if err == nil && worthTrying && !s.hasRoom() {
		if err = s.shrinkTables(ctx); err == nil {
			err = s.drainIfWorthwhile()
		}
	}
	if worthTrying && !s.hasRoom() {
		s.lastFailed = failedReclaim{s.reclaimable(), s.room(), time.Now().Add(max(4*time.Since(start), tick)), s.Catalog.Tree().Bytes() / leastGain}
	}
	return cmp.Or(s.Dir.Health.Err(), err)
}

// dropHistory drops kept logs, the older half at a time, until the disk has room or none is left.
// It may spend the reserve, so a refill must follow.
func (s *space) dropHistory() error {
	for s.Catalog.HistoryBytes() > 0 && !s.hasRoom() {
		s.spendReserve(minSlackBytes / 4)
		half := int64(len(s.Catalog.State().History)+1) / 2
		err := s.Catalog.Install(false, func(edit *manifest.Edit, _ *files.Tree) error {
			edit.Dropped = half
			return nil
		}, s.Views.SetTree)
		if err != nil {
			return unlessFull(err)
		}
		s.Logger.Warn("sift: the disk is full; dropped old history", "logs", half)
		s.sweep()
	}
	return nil
}

// hasRoom reports whether reclaim has won enough. Under a quota the disk only claims to have room, so
// work that it has refused counts for more.
func (s *space) hasRoom() bool {
	room := s.room()
	needs := s.needs(room)
	return room >= 2*needs.total+4*needs.table+s.wantedBytes && !s.overQuota && !s.workRefused()
}

// drainIfWorthwhile frees the logs' space, unless that would add a run for very little.
func (s *space) drainIfWorthwhile() error {
	_, sealed := s.flusher.state()
	if s.Logs.Writable() && (!sealed && s.unflushedBytes() < minSlackBytes/4 || len(s.Catalog.Tree().Runs) >= compaction.StopRuns) {
		return nil
	}
	err := s.flusher.drain()
	if vfs.IsFull(err) && !s.Logs.Writable() {
		err = s.flusher.extendLogs()
	}
	return cmp.Or(unlessFull(err), s.dropHistory())
}

func unlessFull(err error) error {
	if vfs.IsFull(err) {
		return nil
	}
	return err
}

func (s *space) shrinkTables(ctx context.Context) error {
	logged, err := s.durableWrites()
	if err != nil {
		return err
	}
	// Clipped files have most to give. The rest go at random, so that each try meets new ones.
	tables := slices.Clone(s.Catalog.Tree().Tables)
	rand.Shuffle(len(tables), func(i, j int) { tables[i], tables[j] = tables[j], tables[i] })
	slices.SortStableFunc(tables, func(a, b *compaction.Table) int { return cmp.Compare(b.FileBytes-b.Bytes, a.FileBytes-a.Bytes) })
	for _, t := range tables {
		if s.hasRoom() {
			break
		}
		if err := s.tryShrink(ctx, t, logged, nil); err != nil {
			return err
		}
	}
	return s.shrinkValueFiles(ctx, logged)
}

// shrinkValueFiles evicts value files one by one, those with the least to copy first.
func (s *space) shrinkValueFiles(ctx context.Context, logged *memtable.Memtable) error {
	tree := s.Catalog.Tree()
	live := compaction.ReferredBytes(tree.Tables)
	for _, f := range slices.SortedFunc(slices.Values(tree.ValueFiles), func(a, b *compaction.ValueFile) int { return cmp.Compare(live[a.File], live[b.File]) }) {
		if s.hasRoom() || live[f.File] > f.ValueBytes-f.ValueBytes/leastGain || live[f.File]+writeMarginBytes > s.Reserve.FreeBytes() {
			continue
		}
		evicted := compaction.FileSet{f.File: true}
		for _, t := range s.Catalog.Tree().Tables {
			if !evicted.Meets(t) {
				continue
			}
			if err := s.tryShrink(ctx, t, logged, evicted); err != nil {
				return err
			}
		}
	}
	return nil
}

// tryShrink passes over a lack of room and damage, since another table may fit, or be sound.
func (s *space) tryShrink(ctx context.Context, t *compaction.Table, logged *memtable.Memtable, evicted compaction.FileSet) error {
	err := s.shrink(ctx, t, logged, evicted)
	s.sweep()
	if _, damaged := unreadableTable(err); damaged {
		return nil
	}
	return unlessFull(err)
}

// durableWrites returns what the logs hold. The memtables will not do in its place: they also have
// cursors' bridges, which no crash would bring back.
func (s *space) durableWrites() (*memtable.Memtable, error) {
	mem := memtable.New(0, 0)
	if s.Logs.Writable() {
		if err := s.Logs.Sync(); err != nil {
			return nil, s.Dir.Health.Fail(err)
		}
		err := files.UntilStable(s.Dir, func(*files.Listing) error { // A flush may be retiring a log.
			state := s.Catalog.State()
			logs, err := files.ReadLogs(s.Dir, s.Dir.Keys, state, nil)
			if mem = memtable.New(0, 0); err == nil {
				_, err = logs.Replay(state.Flushed, func(r wal.Record) { mem.Apply(r.Number, r.Payload, nil) })
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return mem.Clone(), nil
}

// shrink replaces a table with the records that neither newer runs nor the logs hide, if that fits,
// and is smaller or copies values out of evicted files.
func (s *space) shrink(ctx context.Context, t *compaction.Table, logged *memtable.Memtable, evicted compaction.FileSet) error {
	tree := s.Catalog.RetainTree()
	defer tree.Release()
	end := 1 + slices.IndexFunc(tree.Runs, func(run files.Run) bool { return run.ID() == t.Run })
	needed := &task{
		memtables: []*memtable.Memtable{logged}, runs: tree.Runs[:end], lastOnly: true, below: tree.Runs[end:],
		now: s.Views.Clock.Confirmed(), run: t.Run, newest: t.Props.Commit, format: t.Props.Format, tableBytes: math.MaxInt32,
	}
	writer := &RunWriter{Files: discardFiles{keys: s.Dir.Keys}, Yield: func() error { return context.Cause(ctx) }}
	trial, err := writer.write(needed, t.Bounds)
	size, gains := fileBytes(trial), evicted != nil || len(trial) == 0 || trial[0].Props.ValueBytes < t.Props.ValueBytes
	if gains = gains || size <= t.FileBytes-t.FileBytes/leastGain; err != nil || !gains || size > 0 && size+writeMarginBytes > s.Reserve.FreeBytes() {
		return err
	}
	writer.Files = s.Dir
	if evicted != nil {
		needed.values, needed.evicts = tree.Values, evicted.Has
	}
	run, err := writer.write(needed, t.Bounds)
	if err == nil {
		err = s.Catalog.Install(len(run) > 0, func(edit *manifest.Edit, _ *files.Tree) error {
			edit.Removed, edit.Added = []*compaction.Table{t}, run
			return nil
		}, s.Views.SetTree)
	}
	if err != nil {
		writer.discard(run...)
	}
	return err
}

// discardFiles makes files that keep nothing, to learn a table's size without writing it.
type discardFiles struct {
	vfs.File
	keys *base.Keys
}

func (d discardFiles) New(kind base.FileKind) (*files.File, error) {
	return &files.File{File: d, Kind: kind, Keys: d.keys}, nil
}
func (discardFiles) Discard(string, io.Closer)   {}
func (discardFiles) Write(p []byte) (int, error) { return len(p), nil }
func (discardFiles) Sync() error                 { return nil }
func (discardFiles) Close() error                { return nil }
