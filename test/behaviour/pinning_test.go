package behaviour

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

func TestKeysKeptFromAScanHoldNoValues(t *testing.T) {
	const n = 8000
	s := open(t, sift.Options{NoSync: true, NoCache: true})
	s.fill(ascending(n), 1000)
	s.flush()
	keys := make([][]byte, 0, n)
	for entry, err := range s.Scan(everything) {
		ok(t, err)
		keys = append(keys, entry.Key)
	}
	with := liveHeapBytes()
	clear(keys)
	if held := with - liveHeapBytes(); len(keys) != n || held > n*64 {
		t.Errorf("%d keys held %d bytes", len(keys), held)
	}
	runtime.KeepAlive(keys)
}

func TestSnapshotsOfTinyMemtablesCostLittleAndStatsSaysHowMuch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := int64(size(200, 50))
		s := open(t, sift.Options{InMemory: true})
		before := liveHeapBytes()
		for i := range n {
			s.fill([]int{int(i)}, 10)
			s.snapshot()
			s.flush()
		}
		synctest.Wait()
		heap, counted := liveHeapBytes()-before, s.Stats().Views.MemtableBytes
		if heap > n*40*kib || counted < heap/8 || counted > heap {
			t.Errorf("%d snapshots hold %d bytes, and Stats says %d", n, heap, counted)
		}
	})
}

// overwrite gives each of n keys the value of a round, and lets background work end.
func (s *store) overwrite(n, round int) {
	s.t.Helper()
	for i := range n {
		ok(s.t, s.Put(key(i), noise(round*n+i, kib)))
	}
	synctest.Wait()
}

func wantRound(t *testing.T, r reader, n, round int) {
	t.Helper()
	i := 0
	for entry, err := range r.Scan(everything) {
		if ok(t, err); !bytes.Equal(entry.Key, key(i)) || !bytes.Equal(entry.Value, noise(round*n+i, kib)) {
			t.Fatalf("row %d of round %d is wrong", i, round)
		}
		i++
	}
	if value, err := r.Get(key(n - 1)); i != n || !bytes.Equal(value, noise(round*n+n-1, kib)) {
		t.Fatalf("round %d has %d rows, and its last key gives %d bytes, %v", round, i, len(value), err)
	}
}

func TestSnapshotsAndSlowCursorsStayWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budget, n = 4 * mib, 1300 // A round is more than a memtable.
		rounds := size(12, 5)
		before := liveHeapBytes()
		s := open(t, sift.Options{NoSync: true, MemoryBytes: budget})
		var snapshots []*sift.Snapshot
		var cursors []*sift.Cursor
		rows := make([]int, rounds)
		moveCursors := func() {
			for round, c := range cursors {
				if i := rows[round]; !c.Next() || !bytes.Equal(c.Value(), noise(round*n+i, kib)) {
					t.Fatalf("row %d of round %d is wrong: %v", i, round, c.Err())
				}
				rows[round]++
			}
		}
		for round := range rounds {
			s.overwrite(n, round)
			c, err := s.NewCursor(everything)
			ok(t, err)
			defer c.Close()
			snapshots, cursors = append(snapshots, s.snapshot()), append(cursors, c)
			moveCursors()
			time.Sleep(2 * time.Second)
			moveCursors()
			heap, stats := liveHeapBytes()-before, s.Stats()
			if heap > budget || stats.Views.MemtableBytes > budget/8 || stats.Views.Pinned != 2*int64(round+1) {
				t.Fatalf("after round %d the heap holds %d bytes, with %+v and %+v", round, heap, stats.Memory, stats.Views)
			}
		}
		for round, snapshot := range snapshots {
			wantRound(t, snapshot, n, round)
			ok(t, snapshot.Close())
			ok(t, cursors[round].Close())
		}
		time.Sleep(time.Second)
		s.wantOnlyLiveTables()
		if views := s.Stats().Views; views != (sift.ViewStats{SpilledBytes: views.SpilledBytes}) || views.SpilledBytes > int64(rounds)*2*mib {
			t.Errorf("at the end: %+v", views)
		}
	})
}

func TestWritersWaitForSpillsThatFallBehind(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const budget, n = mib, 2000
		s := open(t, sift.Options{InMemory: true, MemoryBytes: budget})
		var most int64
		for i := range n {
			if s.fill([]int{i}, kib); i%10 == 0 { // Two dozen snapshots of a memtable make its spill slower than a flush.
				s.snapshot()
				most = max(most, s.Stats().Views.MemtableBytes)
			}
		}
		// One memtable may be in its spill, and the next just flushed.
		if most == 0 || most > budget {
			t.Errorf("snapshots kept %d bytes of memtables", most)
		}
	})
}

// spareTables returns the tables on disk that no run has.
func (s *store) spareTables() (names []string) {
	s.t.Helper()
	files := fileSizes(s.t, s.dir)
	for _, table := range s.tables() {
		delete(files, table.File)
	}
	for name := range files {
		if strings.HasSuffix(name, ".sst") {
			names = append(names, name)
		}
	}
	return names
}

func (s *store) wantOnlyLiveTables() {
	s.t.Helper()
	s.waitIdle()
	if spare := s.spareTables(); len(spare) > 0 || s.Stats().Disk.PinnedBytes != 0 {
		s.t.Errorf("%v are left, with %+v", spare, s.Stats().Disk)
	}
}

func TestPinnedMemtablesDisplaceTheCache(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const budget, n = 4 * mib, 3000
		s := open(t, sift.Options{InMemory: true, MemoryBytes: budget})
		for round := range 3 {
			s.overwrite(n, round)
			c, err := s.NewCursor(everything) // It never moves, so no spill can take its memtable.
			ok(t, err)
			defer c.Close()
		}
		s.compact(everything)
		time.Sleep(time.Minute)
		for range 3 {
			wantRound(t, s, n, 2)
			synctest.Wait()
		}
		m, pinned := s.Stats().Memory, s.Stats().Views.MemtableBytes
		if pinned < mib || m.CacheBytes == 0 || pinned+m.IndexBytes+m.CacheBytes > budget {
			t.Errorf("%d bytes are pinned, beside %+v", pinned, m)
		}
	})
}

func TestManySnapshotsOfOneMemtableSpillLittle(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const n, perSnapshot = 128, 6
		s, want := open(t, sift.Options{InMemory: true, MemoryBytes: 4 * mib}), new(oracle)
		var held []heldSnapshot
		for i := range n {
			for j := range perSnapshot {
				want.mirror(t, s, func(w writer) error { return w.Put(key((i*perSnapshot+j)%500), noise(i, kib)) })
			}
			want.mirror(t, s, func(w writer) error { return w.Delete(key(i * 3)) })
			want.mirror(t, s, func(w writer) error { return w.DeleteRange(keyRange(i%8*20, i%8*20+5)) })
			held = append(held, heldSnapshot{s.snapshot(), want.clone()})
		}
		s.flush()
		time.Sleep(2 * time.Second)
		if views := s.Stats().Views; views.MemtableBytes != 0 || views.SpilledBytes > 6*n*perSnapshot*kib {
			t.Errorf("%d snapshots left %+v", n, views)
		}
		for _, snapshot := range held {
			snapshot.want.checkScans(t, snapshot.Snapshot, everything)
		}
	})
}

// spillable returns a store with a snapshot of round 0, whose memtable is due to be spilled.
func spillable(t *testing.T, env engine.Env, encryptionKey []byte) (s *store, snapshot *sift.Snapshot, n int) {
	s, n = openIn(t, env, sift.Options{NoSync: true, MemoryBytes: mib, Key: encryptionKey}), 200
	s.overwrite(n, 0)
	snapshot = s.snapshot()
	s.flush()
	return s, snapshot, n
}

func TestSpilledTablesAreEncryptedAndGoneAfterACrash(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s, snapshot, n := spillable(t, engine.Env{}, noise(1, 32))
		time.Sleep(2 * time.Second)
		wantRound(t, snapshot, n, 0)
		spilled, files := s.spareTables(), stableFiles(t, s.dir)
		if len(spilled) == 0 || bytes.Contains(files[spilled[0]], noise(0, 16)) {
			t.Fatalf("the spill gave %v, or a value in clear", spilled)
		}
		ok(t, snapshot.Close())
		s.overwrite(n, 1)
		ok(t, s.Close())
		for _, name := range spilled {
			ok(t, os.WriteFile(filepath.Join(s.dir, name), files[name], 0o600))
		}
		s.start()
		wantRound(t, s, n, 1)
		s.wantOnlyLiveTables()
	})
}

func TestSpilledSnapshotsKeepTheirLargeValues(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s, want := open(t, sift.Options{NoSync: true, MemoryBytes: 2 * mib}), new(oracle)
		var held []heldSnapshot
		for round := range 4 {
			s.fill(ascending(90), kib)
			for i := range 90 {
				ok(t, want.Put(key(i), noise(i, kib)))
			}
			want.mirror(t, s, func(w writer) error { return w.Put([]byte("large"), noise(round, 8*kib)) })
			held = append(held, heldSnapshot{s.snapshot(), want.clone()})
		}
		s.flush()
		time.Sleep(2 * time.Second)
		ok(t, s.DeleteAll())
		s.compact(everything)
		if views := s.Stats().Views; views.MemtableBytes != 0 || views.SpilledBytes == 0 {
			t.Errorf("%+v", views)
		}
		for _, snapshot := range held {
			snapshot.want.checkScans(t, snapshot.Snapshot, everything)
		}
	})
}

func TestDamageToASpilledTableIsAnError(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s, snapshot, n := spillable(t, engine.Env{}, nil)
		time.Sleep(2 * time.Second)
		for _, name := range s.spareTables() {
			file, err := os.OpenFile(filepath.Join(s.dir, name), os.O_WRONLY, 0)
			ok(t, err)
			ok(t, errorOf(file.WriteAt([]byte("damage"), 500)))
			ok(t, file.Close())
		}
		wantError(t, "Get", errorOf(snapshot.Get(key(0))), sift.ErrCorrupt)
		wantRound(t, s, n, 0)
	})
}

func TestFailedSpillLosesNothingAndIsTriedAgain(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		var failing atomic.Bool
		s, snapshot, n := spillable(t, engine.Env{FS: faultfs.Watch(vfs.OS, func(op faultfs.Op) error {
			if faultfs.On("*.sst", faultfs.Write)(op) && failing.Load() {
				return syscall.EIO
			}
			return nil
		})}, nil)
		for _, fails := range []bool{true, false} {
			failing.Store(fails)
			time.Sleep(2 * time.Second)
			failing.Store(false)
			wantRound(t, snapshot, n, 0)
			if views := s.Stats().Views; (views.MemtableBytes > 0) != fails || s.Err() != nil || fails && len(s.spareTables()) > 0 {
				t.Fatalf("%+v, %v, with %v", views, s.Err(), s.spareTables())
			}
			s.overwrite(1, 1)
			s.flush()
		}
	})
}

func TestLongTransactionIsSpilledToo(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const n = 200
		s := open(t, sift.Options{InMemory: true, MemoryBytes: mib})
		s.overwrite(n, 0)
		s.update(func(tx *sift.Txn) error {
			s.flush()
			time.Sleep(2 * time.Second)
			if views := s.Stats().Views; views.MemtableBytes != 0 || views.SpilledBytes == 0 {
				t.Errorf("%+v", views)
			}
			wantRound(t, tx, n, 0)
			return tx.Delete(key(0))
		})
		wantError(t, "Get", errorOf(s.Get(key(0))), sift.ErrNotFound)
	})
}

// warnings passes on the messages that a store logs as warnings.
type warnings struct {
	slog.Handler
	messages chan string
}

func (warnings) Enabled(_ context.Context, level slog.Level) bool { return level == slog.LevelWarn }

func (w warnings) Handle(_ context.Context, r slog.Record) error {
	w.messages <- r.Message
	return nil
}

func TestDroppedCursorsAndSnapshotsAreReleasedAndLogged(t *testing.T) {
	const n, each = 3000, 3
	log := warnings{slog.DiscardHandler, make(chan string, 2*each)}
	s := open(t, sift.Options{NoSync: true, Logger: slog.New(log)})
	var lent []byte
	for range each {
		s.fill(ascending(n), kib)
		ok(t, errorOf(s.NewSnapshot()))
		s.flush()
		c, err := s.NewCursor(everything)
		ok(t, err)
		for range n / 2 { // far enough to read ahead
			c.Next()
		}
		lent = c.Value()
		s.compact(everything)
	}
	var messages string
	for strings.Count(messages, "without Close") < 2*each {
		runtime.GC()
		select {
		case message := <-log.messages:
			messages += message
		default:
		}
	}
	count(t, s, everything)
	if stats := s.Stats(); stats.Views != (sift.ViewStats{}) || stats.Memory.ReadAheadBytes != 0 ||
		strings.Count(messages, "cursor") != each || !bytes.Equal(lent, noise(n/2-1, kib)) {
		t.Errorf("%q left %+v and %+v, or changed a lent value", messages, stats.Views, stats.Memory)
	}
	s.wantOnlyLiveTables()
}

// The collector runs outside the bubble, and would end the process if it woke the store.
func TestCursorDroppedInABubbleIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, sift.Options{InMemory: true})
		s.overwrite(10, 0)
		s.flush()
		ok(t, errorOf(s.NewCursor(everything)))
		s.overwrite(10, 1)
		s.compact(everything)
		time.Sleep(time.Minute)
		if liveHeapBytes(); s.Stats().Views.Pinned != 1 {
			t.Errorf("%+v", s.Stats().Views)
		}
	})
}

func TestTransactionDroppedInABubbleIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, sift.Options{InMemory: true})
		s.overwrite(10, 0)
		s.flush()
		s.begin(t.Context())
		s.overwrite(10, 1)
		s.compact(everything)
		time.Sleep(time.Minute)
		if liveHeapBytes(); s.Stats().Views.Pinned != 1 {
			t.Errorf("%+v", s.Stats().Views)
		}
	})
}

func TestReadingAheadStaysInTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budget, n = 16 * mib, 15_000 // The store about fits, so scans fill the cache too.
		before, scans := liveHeapBytes(), size(200, 50)
		s := open(t, sift.Options{NoSync: true, MemoryBytes: budget})
		s.fill(ascending(n), kib)
		s.compact(everything)
		time.Sleep(time.Minute)
		for i := range scans {
			c, err := s.NewCursor(sift.Range{Start: key(i * (n - 500) / scans)})
			ok(t, err)
			defer c.Close()
			for range 500 {
				c.Next()
			}
		}
		synctest.Wait()
		heap, m := liveHeapBytes()-before, s.Stats().Memory
		if heap > budget+int64(scans)*16*kib || m.ReadAheadBytes == 0 || m.ReadAheadBytes > budget/8 ||
			m.ReadAheadBytes+m.IndexBytes+m.CacheBytes > budget {
			t.Errorf("%d scans hold %d bytes, with %+v", scans, heap, m)
		}
	})
}

func TestDefaultBudgetStaysWithinAQuarterOfTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for _, c := range []struct {
		limit int64
		opts  sift.Options
		want  int64
	}{
		{4096 * mib, sift.Options{}, 256 * mib},
		{800 * mib, sift.Options{}, 200 * mib},
		{800 * mib, sift.Options{MemtableBytes: 80 * mib}, 200 * mib},
		{800 * mib, sift.Options{MemtableBytes: 150 * mib}, 300 * mib},
		{800 * mib, sift.Options{MemoryBytes: 400 * mib}, 400 * mib},
	} {
		debug.SetMemoryLimit(c.limit)
		c.opts.InMemory = true
		if got := open(t, c.opts).Stats().Memory.BudgetBytes; got != c.want {
			t.Errorf("under a limit of %d the budget is %d, want %d", c.limit, got, c.want)
		}
	}
}
