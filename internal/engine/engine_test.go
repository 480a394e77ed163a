package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine/write"
	"github.com/siftkv/sift/wal"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func configOf(disk *faultfs.FS) Config {
	return Config{
		Env: Env{FS: disk}, Path: "/db", MemtableBytes: 4 << 20, MemoryBytes: 16 << 20, Logger: slog.New(slog.DiscardHandler),
		Settings: func(s base.Settings) base.Settings {
			s.HistoryBytes = 1 << 20
			return s
		},
	}
}

func open(t *testing.T, c Config) *Store {
	t.Helper()
	s, err := Open(c)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() }) // Its disk may have lost power.
	return s
}

// put commits each key by itself, durably.
func put(t *testing.T, s *Store, keys ...string) {
	t.Helper()
	for _, key := range keys {
		w := write.Write{Sync: true}
		must(t, w.Put([]byte(key), make([]byte, 1<<10), time.Time{}))
		must(t, s.Writer.Apply(&w))
	}
}

// wantKeys checks which of the keys a to d a store has.
func wantKeys(t *testing.T, s *Store, want string) {
	t.Helper()
	got := ""
	for _, key := range []byte("abcd") {
		if err := s.Views.Latest().Get([]byte{key}, func(*base.Record) { got += string(key) }); !errors.Is(err, base.ErrNotFound) {
			must(t, err)
		}
	}
	if got != want {
		t.Errorf("the store has %q, want %q", got, want)
	}
}

func TestOpenFindsTablesAndLogsAndStartsALineage(t *testing.T) {
	disk := faultfs.New()
	first := open(t, configOf(disk))
	put(t, first, "a")
	must(t, first.Writer.Flush())
	put(t, first, "b")
	s := open(t, configOf(disk.PowerCut(faultfs.Survival{})))
	wantKeys(t, s, "ab")
	if s.Opened.Flushed != 1 || s.Replayed.Last != 2 {
		t.Errorf("tables end at commit %d and logs at %d, want 1 and 2", s.Opened.Flushed, s.Replayed.Last)
	}
	if !s.Opened.Holds(first.Opened.At(2)) || s.Opened.Holds(first.Opened.At(3)) {
		t.Error("the first writer's lineage does not end at its last commit")
	}
}

func TestOpenRefusesASecondWriter(t *testing.T) {
	c := configOf(faultfs.New())
	open(t, c)
	if _, err := Open(c); !errors.Is(err, vfs.ErrLocked) {
		t.Errorf("a second writer got %v", err)
	}
}

func TestRefreshFollowsLogsAndFlushes(t *testing.T) {
	c := configOf(faultfs.New())
	writer := open(t, c)
	put(t, writer, "a")
	c.ReadOnly = true
	reader := open(t, c)
	put(t, writer, "b")
	wantKeys(t, reader, "a")
	must(t, reader.Refresh())
	wantKeys(t, reader, "ab")
	put(t, writer, "c")
	must(t, writer.Writer.Flush())
	put(t, writer, "d")
	must(t, reader.Refresh())
	wantKeys(t, reader, "abcd")
}

func TestChangesCrossAFlushAndEndWithTheStore(t *testing.T) {
	s, err := Open(configOf(faultfs.New()))
	must(t, err)
	put(t, s, "a", "b")
	must(t, s.Writer.Flush())
	put(t, s, "c")
	var got []base.Commit
	err = s.Changes(t.Context(), s.Opened.At(1), func(at base.Position, _ wal.Record) bool {
		if got = append(got, at.Commit); at.Commit == 3 {
			must(t, s.Close())
		}
		return true
	})
	if !errors.Is(err, base.ErrClosed) || !slices.Equal(got, []base.Commit{2, 3}) {
		t.Errorf("got commits %v, then %v", got, err)
	}
}

func TestPoolKeepsMemtablesWithinItsBudget(t *testing.T) {
	const budgetBytes = 1 << 20
	pool := NewPool(budgetBytes)
	var stores []*Store
	for range 4 {
		c := configOf(faultfs.New())
		c.Pool = pool
		stores = append(stores, open(t, c))
	}
	for i := range 2000 { // twice the budget, and far from filling a memtable
		put(t, stores[i%len(stores)], fmt.Sprint(i))
		var heldBytes int64
		for _, s := range stores {
			heldBytes += s.Views.Active().HeapBytes()
		}
		if heldBytes > budgetBytes {
			t.Fatalf("after %d puts, memtables take %d bytes", i+1, heldBytes)
		}
	}
}
