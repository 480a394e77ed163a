package behaviour

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

var withHistory = sift.Options{NoSync: true, MemtableBytes: 4 * kib, HistoryBytes: ampleHistory}

func (s *store) position() sift.Position { s.t.Helper(); return positionOf(s.t, s.DB) }

// reading opens the store a second time, read-only.
func (s *store) reading() *sift.DB {
	s.t.Helper()
	opts := sift.Options{ReadOnly: true, Key: s.opts.Key}
	opts.SetEnv(s.env)
	db, err := sift.Open(s.dir, opts)
	ok(s.t, err)
	s.t.Cleanup(func() { _ = db.Close() })
	return db
}

// onEachSide runs a test with the feed in the writer's process, and with it beside the writer.
func onEachSide(t *testing.T, opts sift.Options, test func(t *testing.T, s *store, source func() *sift.DB)) {
	t.Parallel()
	for name, source := range map[string]func(*store) *sift.DB{"writer": func(s *store) *sift.DB { return s.DB }, "read-only": (*store).reading} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := open(t, opts)
				test(t, s, func() *sift.DB { return source(s) })
			})
		})
	}
}

// firstError returns the error of the first item of a feed, which is a deadline if there is none.
func firstError(db *sift.DB, after sift.Position) error {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	for _, err := range db.Changes(ctx, after) {
		return err
	}
	return errors.New("the feed ended with no error")
}

func firstKey(c sift.Change) []byte { return slices.Collect(c.Batch.All())[0].Key }

func TestPositionsNameBatchesAndSurviveText(t *testing.T) {
	t.Parallel()
	s, other := open(t, unsynced), open(t, unsynced)
	seen := map[sift.Position]bool{}
	for _, step := range []func(){func() {}, func() { s.put("a", "1") }, func() { s.put("a", "1") }} {
		step()
		at := s.position()
		text, _ := at.MarshalText()
		var parsed sift.Position
		if ok(t, parsed.UnmarshalText(text)); parsed != at || seen[at] || (at == sift.Position{}) != (len(seen) == 0) {
			t.Fatalf("after %d writes the position is %s, which parses as %v", len(seen), text, parsed)
		}
		seen[at] = true
		copyDir := filepath.Join(t.TempDir(), "copy")
		ok(t, s.Checkpoint(t.Context(), copyDir))
		s.reopen()
		s.reopenImage()
		if copied := (&store{t: t, dir: copyDir}).reading(); s.position() != at || positionOf(t, copied) != at {
			t.Fatalf("%v became %v in a reopen, and %v in a checkpoint", at, s.position(), positionOf(t, copied))
		}
	}
	if other.put("a", "1"); seen[other.position()] {
		t.Error("two stores share a position")
	}
	good := s.position().String()
	for _, text := range []string{"", "00", "1", "-1", good + " ", good[1:], good[:17], good[:17] + "0", good[:17] + "+2", good + strings.Repeat("9", 20)} {
		at := s.position()
		if wantError(t, text, at.UnmarshalText([]byte(text)), sift.ErrInvalid); at != s.position() {
			t.Errorf("%q changed the position", text)
		}
	}
}

func TestChangesComeAsTheyAreMadeWithTheirTimesAndPositions(t *testing.T) {
	onEachSide(t, withHistory, func(t *testing.T, s *store, source func() *sift.DB) {
		next, stop := iter.Pull2(source().Changes(t.Context(), sift.Position{}))
		defer stop()
		for i := range 20 {
			value := noise(i, i*i*i*50) // from nothing to more than a feed reads at once
			written := make(chan sift.Change, 1)
			time.AfterFunc(time.Duration(i)*time.Millisecond, func() {
				var b sift.Batch
				b.Put(key(i), value)
				b.Delete(absentKey(i))
				at := time.Now()
				ok(t, s.Apply(&b))
				written <- sift.Change{Position: s.position(), Time: at, Batch: &b}
			})
			got, err, _ := next()
			ok(t, err)
			want, ops := <-written, slices.Collect(got.Batch.All())
			// A throttled write is made a little after its call.
			if got.Position != want.Position || got.Time.Before(want.Time) || got.Time.After(time.Now()) || time.Since(got.Time) > 50*time.Millisecond ||
				got.Batch.Len() != 2 || got.Batch.Size() != want.Batch.Size() || !bytes.Equal(ops[0].Value, value) {
				t.Fatalf("change %d is at %v and %v, want %v and %v", i, got.Position, got.Time, want.Position, want.Time)
			}
		}
	})
}

func TestChangesResumeFromEveryPositionAcrossManyRestarts(t *testing.T) {
	t.Parallel()
	s := openIn(t, engine.Env{FS: faultfs.New()}, withHistory)
	positions := []sift.Position{{}}
	for i := range 160 { // More lineages than a store remembers for their own sake.
		ok(t, s.Put(key(i), noise(i, 3000)))
		if positions = append(positions, s.position()); i%2 == 0 {
			s.reopen()
		}
	}
	ok(t, s.Compact(t.Context(), everything))
	for _, source := range []*sift.DB{s.DB, s.reading()} {
		for i, after := range positions[:len(positions)-1] {
			changes, err := changesTo(source, after, positions[i+1])
			if ok(t, err); len(changes) != 1 || !bytes.Equal(firstKey(changes[0]), key(i)) {
				t.Fatalf("after write %d came %d changes", i, len(changes))
			}
		}
	}
}

func TestAFeedBesideAWriterGoesOnThroughItsRestarts(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, withHistory)
		next, stop := iter.Pull2(s.reading().Changes(t.Context(), sift.Position{}))
		defer stop()
		for i := range 5 {
			s.put(string(key(i)), "")
			s.reopen()
			if change, err, _ := next(); err != nil || change.Position != s.position() {
				t.Fatalf("change %d is at %v: %v", i, change.Position, err)
			}
		}
	})
}

func TestHistoryIsBoundedAndASlowReaderIsLeftBehind(t *testing.T) {
	const historyBytes, memtableBytes = 64 * kib, 16 * kib
	onEachSide(t, sift.Options{NoSync: true, MemtableBytes: memtableBytes, HistoryBytes: historyBytes}, func(t *testing.T, s *store, source func() *sift.DB) {
		s.put("first", "")
		next, stop := iter.Pull2(source().Changes(t.Context(), sift.Position{}))
		defer stop()
		_, err, _ := next()
		ok(t, err)
		var recent sift.Position
		for i := range 400 {
			if ok(t, s.Put(key(i), noise(i, 950))); i == 400-historyBytes/kib {
				recent = s.position()
			}
		}
		s.waitIdle()
		logs, _ := filepath.Glob(filepath.Join(s.dir, "*.log"))
		var onDisk int64
		for _, log := range logs[:len(logs)-2] {
			onDisk += fileSizes(t, s.dir)[filepath.Base(log)]
		}
		if runtime.GOOS == "windows" {
			onDisk -= memtableBytes + 2*kib // The log that the feed has open cannot be removed.
		}
		if kept := source().Stats().Disk.HistoryBytes; kept < historyBytes || kept > historyBytes+memtableBytes+2*kib || onDisk > kept {
			t.Errorf("Stats has %d bytes of history, and the disk %d", kept, onDisk)
		}
		_, err = changesTo(source(), recent, s.position())
		ok(t, err)
		for i := 0; err == nil; i++ {
			var change sift.Change
			if change, err, _ = next(); err == nil && !bytes.Equal(firstKey(change), key(i)) {
				t.Fatalf("change %d is of %s", i, firstKey(change))
			}
		}
		if wantError(t, "a slow feed", err, sift.ErrHistoryGone); errors.Is(err, sift.ErrCorrupt) {
			t.Error(err)
		}
	})
}

func TestHistoryIsRememberedAndCanBeTurnedOffAndOn(t *testing.T) {
	onEachSide(t, unsynced, func(t *testing.T, s *store, source func() *sift.DB) {
		restart := func(historyBytes int64, reopen func()) {
			s.put("key", "value")
			s.opts.HistoryBytes = historyBytes
			reopen()
		}
		wantError(t, "by default", firstError(source(), sift.Position{}), sift.ErrInvalid)
		restart(mib, s.reopen)
		wantError(t, "from before it was on", firstError(source(), sift.Position{}), sift.ErrHistoryGone)
		start := s.position()
		restart(0, s.reopen)
		ok(t, firstError(source(), start))
		if stats := source().Stats(); stats.Options.HistoryBytes != mib || stats.Disk.HistoryBytes == 0 {
			t.Errorf("while on: %+v, %+v", stats.Options, stats.Disk)
		}
		restart(-1, s.reopen)
		wantError(t, "once it is off", firstError(source(), start), sift.ErrInvalid)
		logs, _ := filepath.Glob(filepath.Join(s.dir, "*.log"))
		if stats := source().Stats(); stats.Options.HistoryBytes != -1 || stats.Disk.HistoryBytes != 0 || len(logs) != 2 {
			t.Errorf("while off: %+v, %+v, %q", stats.Options, stats.Disk, logs)
		}
		restart(mib, s.reopen)
		wantError(t, "across the time that it was off", firstError(source(), start), sift.ErrHistoryGone)
		wantError(t, "Open", errorOf(sift.Open(t.TempDir(), sift.Options{HistoryBytes: -2})), sift.ErrInvalid)
	})
}

func TestOnlyPositionsFromAStoresOwnPastAreAccepted(t *testing.T) {
	onEachSide(t, withHistory, func(t *testing.T, s *store, source func() *sift.DB) {
		original := open(t, withHistory)
		original.put("shared", "")
		shared, snapshot := original.position(), original.snapshot()
		defer snapshot.Close()
		checkpoint, restored, repaired := filepath.Join(s.root, "c"), filepath.Join(s.root, "s"), filepath.Join(s.root, "r")
		var stream bytes.Buffer
		ok(t, errors.Join(original.Checkpoint(t.Context(), checkpoint), errorOf(snapshot.WriteTo(&stream)), sift.Restore(t.Context(), restored, &stream)))
		ok(t, errorOf(sift.Repair(t.Context(), checkpoint, repaired)))
		original.put("later", "")
		wantError(t, "an unopened checkpoint", firstError((&store{t: t, dir: checkpoint}).reading(), original.position()), sift.ErrHistoryGone)
		for _, s.dir = range []string{s.dir, checkpoint, restored, repaired} {
			s.reopen()
			for i := range 3 {
				what := fmt.Sprintf("%s after %d writes", filepath.Base(s.dir), i)
				wantError(t, what, firstError(source(), original.position()), sift.ErrHistoryGone)
				if s.put("other", ""); s.dir == checkpoint {
					ok(t, firstError(source(), shared))
				} else {
					wantError(t, what, firstError(source(), shared), sift.ErrHistoryGone)
				}
			}
		}
	})
}

func TestAFeedEndsWithItsContextOrItsStore(t *testing.T) {
	onEachSide(t, withHistory, func(t *testing.T, s *store, source func() *sift.DB) {
		s.put("a", "")
		s.put("b", "")
		db := source()
		wantError(t, "an idle feed", firstError(db, s.position()), context.DeadlineExceeded)
		ctx, cancel := context.WithCancel(t.Context())
		var results []error
		for _, err := range db.Changes(ctx, sift.Position{}) {
			results = append(results, err)
			cancel()
		}
		if cancel(); !slices.Equal(results, []error{nil, context.Canceled}) {
			t.Errorf("a cancelled feed gave %v", results)
		}
		for _, err := range db.Changes(nil, sift.Position{}) { //nolint:staticcheck // It is the bad argument.
			wantError(t, "a nil context", err, sift.ErrInvalid)
		}
		time.AfterFunc(time.Millisecond, func() { ok(t, db.Close()) })
		wantError(t, "a waiting feed", firstError(db, s.position()), sift.ErrClosed)
		wantError(t, "a new feed", firstError(db, sift.Position{}), sift.ErrClosed)
		wantError(t, "Refresh", db.Refresh(), sift.ErrClosed)
		synctest.Wait()
	})
}

func TestHistoryOfAnEncryptedStoreSurvivesARekey(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		opts := withHistory
		opts.Key = noise(1, 32)
		s := open(t, opts)
		stale := s.reading()
		s.fill(ascending(50), 200)
		ok(t, stale.Refresh())
		before := positionOf(t, stale)
		s.opts.Key = noise(2, 32)
		ok(t, s.Rekey(t.Context(), s.opts.Key))
		s.fill(ascending(50), 200)
		wantError(t, "Refresh with the old key", stale.Refresh(), sift.ErrKey)
		wantError(t, "Changes with the old key", firstError(stale, before), sift.ErrKey)
		if positionOf(t, stale) != before {
			t.Error("a failed Refresh moved the store")
		}
		s.reopen()
		for _, source := range []*sift.DB{s.DB, s.reading()} {
			changes, err := changesTo(source, sift.Position{}, s.position())
			if ok(t, err); len(changes) != 100 || changes[49].Position != before {
				t.Errorf("got %d changes", len(changes))
			}
		}
	})
}

func TestRefreshCostsWhatWasWrittenAndAnIdleFollowerNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		s := openIn(t, engine.Env{FS: disk}, sift.Options{NoSync: true, HistoryBytes: mib})
		s.fill(ascending(1000), 100)
		s.flush()
		s.fill(ascending(4000), 1000)
		db := s.reading()
		ok(t, errors.Join(s.Refresh(), db.Refresh()))
		wantError(t, "an idle feed", firstError(db, s.position()), context.DeadlineExceeded)
		time.Sleep(time.Hour)
		ok(t, db.Refresh())

		var all, reads, ofTables atomic.Int64
		disk.Inject(func(op faultfs.Op) faultfs.Fault {
			if all.Add(1); op.Kind == faultfs.Read {
				reads.Add(1)
			}
			if filepath.Ext(op.Path) == ".sst" {
				ofTables.Add(1)
			}
			return faultfs.Fault{}
		})
		if time.Sleep(time.Hour); all.Load() > 0 {
			t.Errorf("%d file operations while nobody waited", all.Load())
		}
		s.put("new", "value")
		ofTables.Store(0)
		// A read of a log takes at most 256 KiB, so a second pass over this one would show.
		if ok(t, db.Refresh()); reads.Load() > 16 || ofTables.Load() > 0 {
			t.Errorf("a Refresh for one put made %d reads, and %d operations on tables", reads.Load(), ofTables.Load())
		}
		ok(t, errorOf(db.Get([]byte("new"))))
	})
}

func TestFollowersSeeEveryBatchWholeBesideBusyWriters(t *testing.T) {
	t.Parallel()
	s := open(t, sift.Options{NoSync: true, MemtableBytes: 32 * kib, HistoryBytes: ampleHistory})
	batches, beside := size(2000, 500), s.reading()
	results := make(chan error)
	for _, source := range []*sift.DB{s.DB, s.DB, beside} {
		go func() {
			i := 0
			for change, err := range source.Changes(t.Context(), sift.Position{}) {
				if err == nil && (change.Batch.Len() != 2 || !bytes.Equal(firstKey(change), key(i))) {
					err = fmt.Errorf("change %d is of %s", i, firstKey(change))
				}
				if i++; err != nil || i == batches {
					results <- err
					return
				}
			}
		}()
	}
	go func() {
		var err error
		for last := []byte(nil); err == nil && !bytes.Equal(last, key(batches-1)); {
			before := last
			time.Sleep(100 * time.Microsecond)
			if err = beside.Refresh(); err == nil {
				last, _ = beside.Get([]byte("last"))
			}
			if bytes.Compare(last, before) < 0 || last != nil && errorOf(beside.Get(last)) != nil {
				err = errors.Join(err, fmt.Errorf("Refresh went from %s to %s", before, last))
			}
		}
		results <- err
	}()
	for i := range batches {
		var b sift.Batch
		b.Put(key(i), noise(i, i%300))
		b.Put([]byte("last"), key(i))
		ok(t, s.Apply(&b))
	}
	for range 4 {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
}
