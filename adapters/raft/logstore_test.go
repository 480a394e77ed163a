package siftraft

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
)

// smallStore makes a few hundred writes reach tables and merges.
var smallStore = sift.Options{MemtableBytes: 16 << 10}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLogStore(t *testing.T, dir string) *LogStore {
	t.Helper()
	store, err := OpenLogStore(dir, smallStore)
	check(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func checkSpan(t *testing.T, store *LogStore, want indexSpan) {
	t.Helper()
	first, err := store.FirstIndex()
	check(t, err)
	last, err := store.LastIndex()
	check(t, err)
	if got := (indexSpan{first, last}); got != want {
		t.Fatalf("the log spans %v, want %v", got, want)
	}
}

func randomEntry(random *rand.Rand, index uint64) *raft.Log {
	entry := &raft.Log{Index: index, Term: random.Uint64(), Type: raft.LogType(random.IntN(6))}
	if random.IntN(4) > 0 {
		entry.Data = slices.Repeat([]byte{byte(index)}, 1+random.IntN(300))
		entry.AppendedAt = time.Unix(0, random.Int64()).UTC()
	}
	if random.IntN(4) == 0 {
		entry.Extensions = encodeNumber(random.Uint64())
	}
	return entry
}

func TestLogMatchesModelThroughGapsTruncationsAndReopens(t *testing.T) {
	const indexes = 200
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	store := openLogStore(t, dir)
	check(t, store.SetUint64([]byte("CurrentTerm"), 7))
	model := map[uint64]*raft.Log{}
	for range 300 {
		from := 1 + random.Uint64N(indexes)
		switch action := random.IntN(20); {
		case action == 0:
			check(t, store.Close())
			store = openLogStore(t, dir)
		case action < 6:
			to := random.Uint64N(2 * indexes)
			check(t, store.DeleteRange(from, to))
			maps.DeleteFunc(model, func(index uint64, _ *raft.Log) bool { return from <= index && index <= to })
		default:
			var entries []*raft.Log
			for offset := range random.Uint64N(20) {
				entry := randomEntry(random, from+offset)
				entries, model[entry.Index] = append(entries, entry), entry
			}
			check(t, store.StoreLogs(entries))
		}

		var span indexSpan
		if stored := slices.Sorted(maps.Keys(model)); len(stored) > 0 {
			span = indexSpan{stored[0], stored[len(stored)-1]}
		}
		checkSpan(t, store, span)
		var got raft.Log
		for index := range uint64(indexes + 20) {
			err := store.GetLog(index, &got)
			want, stored := model[index]
			if stored && (err != nil || !reflect.DeepEqual(&got, want)) || !stored && err != raft.ErrLogNotFound { //nolint:errorlint // as raft does
				t.Fatalf("entry %d: got %v, %v; want %v", index, got, err, want)
			}
		}
	}
}

func TestDeletingEveryIndexSparesTheStableStore(t *testing.T) {
	dir := t.TempDir()
	store := openLogStore(t, dir)
	check(t, store.Set([]byte("vote"), []byte("n1")))
	check(t, store.SetUint64([]byte("term"), math.MaxUint64))
	check(t, store.StoreLogs([]*raft.Log{{Index: 1}, {Index: math.MaxUint64}}))
	check(t, store.DeleteRange(0, math.MaxUint64))
	check(t, store.Close())

	store = openLogStore(t, dir)
	checkSpan(t, store, indexSpan{})
	for key, want := range map[string]string{"vote": "n1", "missing": ""} {
		if got, err := store.Get([]byte(key)); string(got) != want || err != nil {
			t.Errorf("Get(%s) = %q, %v", key, got, err)
		}
	}
	for key, want := range map[string]uint64{"term": math.MaxUint64, "missing": 0} {
		if got, err := store.GetUint64([]byte(key)); got != want || err != nil {
			t.Errorf("GetUint64(%s) = %d, %v", key, got, err)
		}
	}
}

func TestFailedAppendLeavesLastIndex(t *testing.T) {
	store := openLogStore(t, t.TempDir())
	check(t, store.StoreLog(&raft.Log{Index: 1}))
	check(t, store.Close())
	if err := store.StoreLog(&raft.Log{Index: 2}); !errors.Is(err, sift.ErrClosed) {
		t.Fatalf("got %v, want ErrClosed", err)
	}
	checkSpan(t, store, indexSpan{1, 1})
}

func TestRecordLayoutIsStableAndChecked(t *testing.T) {
	const golden = "\x01\x05" + "\x02\x00\x00\x00\x00\x00\x00\x00" + "\x03\x00\x00\x00\x00\x00\x00\x00" +
		"\x04\x00\x00\x00" + "\x02\x00\x00\x00" + "ab" + "x"
	record := appendRecord(nil, &raft.Log{
		Type: raft.LogConfiguration, Term: 2, AppendedAt: time.Unix(3, 4), Data: []byte("ab"), Extensions: []byte("x"),
	})
	if string(record) != golden {
		t.Fatalf("got %q, want %q", record, golden)
	}
	for n := range recordHeaderBytes + len("ab") {
		if _, err := parseRecord(1, record[:n]); !errors.Is(err, sift.ErrCorrupt) {
			t.Errorf("cut to %d bytes: got %v, want ErrCorrupt", n, err)
		}
	}
	record[0]++
	if _, err := parseRecord(1, record); err == nil {
		t.Error("a newer version was accepted")
	}
}
