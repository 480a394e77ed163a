package behaviour

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/siftkv/sift"
)

func wantNoFile(t *testing.T, path string) {
	t.Helper()
	wantError(t, "Stat of "+path, errorOf(os.Stat(path)), fs.ErrNotExist)
}

func TestBadOptionsAreInvalidAndCreateNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	for name, opts := range map[string]sift.Options{
		"negative memory":        {MemoryBytes: -1},
		"negative memtable":      {MemtableBytes: -1},
		"memtable beyond memory": {MemoryBytes: mib, MemtableBytes: 2 * mib},
		"unknown strategy":       {Compaction: 99},
		"unknown compression":    {Compression: 99},
		"unknown filter":         {Filter: sift.FilterOptions{Kind: 99}},
		"negative bits":          {Filter: sift.FilterOptions{BitsPerKey: -1}},
		"NaN bits":               {Filter: sift.FilterOptions{BitsPerKey: math.NaN()}},
		"infinite bits":          {Filter: sift.FilterOptions{BitsPerKey: math.Inf(1)}},
		"prefix below -1":        {Filter: sift.FilterOptions{PrefixBytes: -2}},
		"prefix beyond any key":  {Filter: sift.FilterOptions{PrefixBytes: sift.MaxKeyBytes + 1}},
	} {
		wantError(t, name, errorOf(sift.Open(dir, opts)), sift.ErrInvalid)
		wantNoFile(t, dir)
	}
}

func TestMissingStoreIsNotCreatedWhenItMustExist(t *testing.T) {
	empty := t.TempDir()
	for _, opts := range []sift.Options{{MustExist: true}, {ReadOnly: true}} {
		for _, dir := range []string{empty, filepath.Join(empty, "missing")} {
			wantError(t, "Open", errorOf(sift.Open(dir, opts)), fs.ErrNotExist)
			if files := fileSizes(t, empty); len(files) > 0 {
				t.Fatalf("Open with %+v made %v", opts, files)
			}
		}
	}
}

func TestInMemoryStoresAreSeparateAndLeaveNoFile(t *testing.T) {
	first := open(t, sift.Options{InMemory: true})
	first.put("k", "v")
	first.flush()
	second, err := sift.Open(first.dir, first.opts)
	ok(t, err)
	new(oracle).check(t, second, []byte("k"))
	ok(t, second.Close())
	wantNoFile(t, first.dir)
}

func TestCheckpointOfAnInMemoryStoreGoesToDisk(t *testing.T) {
	s, want := open(t, sift.Options{InMemory: true}), letters("abc")
	s.load(want)
	s.flush()
	want.mirror(t, s, func(w writer) error { return w.Delete([]byte("b")) })
	ok(t, s.Checkpoint(t.Context(), s.dir))
	s.opts = sift.Options{MustExist: true}
	s.reopen()
	want.check(t, s)
}

func TestStoreRemembersItsOptions(t *testing.T) {
	t.Parallel()
	s := open(t, sift.Options{})
	want := s.Stats().Options
	if f := want.Filter; f.Kind != sift.Bloom || f.BitsPerKey != 10 || f.PrefixBytes > 0 ||
		want.Compaction != sift.Adaptive || want.Compression != sift.Snappy {
		t.Fatalf("the defaults are %+v", want)
	}
	for _, step := range []struct {
		opts   sift.Options
		effect func()
	}{
		{sift.Options{Compaction: sift.Tiered}, func() { want.Compaction = sift.Tiered }},
		{sift.Options{Compression: sift.NoCompression}, func() { want.Compression = sift.NoCompression }},
		{sift.Options{Filter: sift.FilterOptions{Kind: sift.Ribbon}}, func() { want.Filter.Kind = sift.Ribbon }},
		{sift.Options{Filter: sift.FilterOptions{BitsPerKey: 7.5}}, func() { want.Filter.BitsPerKey = 7.5 }},
		{sift.Options{Filter: sift.FilterOptions{PrefixBytes: 4}}, func() { want.Filter.PrefixBytes = 4 }},
		{sift.Options{ReadOnly: true}, func() {}},
		{sift.Options{Filter: sift.FilterOptions{PrefixBytes: -1}}, func() { want.Filter.PrefixBytes = -1 }},
	} {
		step.effect()
		s.opts = step.opts
		s.reopen()
		s.opts = sift.Options{}
		s.reopenImage() // with no write or clean close to carry them
		if got := s.Stats().Options; got != want {
			t.Fatalf("after opening with %+v: %+v, want %+v", step.opts, got, want)
		}
	}

	s.dir = filepath.Join(s.root, "checkpoint")
	ok(t, s.Checkpoint(t.Context(), s.dir))
	s.reopen()
	if got := s.Stats().Options; got != want {
		t.Errorf("a checkpoint has %+v, want %+v", got, want)
	}
}

func TestCompressionOptionDecidesTableSize(t *testing.T) {
	t.Parallel()
	tableBytes := func(c sift.Compression) int64 {
		s := open(t, sift.Options{InMemory: true, Compression: c})
		for i := range 1000 {
			ok(t, s.Put(key(i), make([]byte, 200)))
		}
		s.flush()
		return s.Stats().Disk.TableBytes
	}
	if snappy, plain := tableBytes(sift.Snappy), tableBytes(sift.NoCompression); plain < 200_000 || snappy > plain/3 {
		t.Errorf("200,000 zeros take %d bytes with Snappy and %d without", snappy, plain)
	}
}

func TestOnlySyncedWritesSync(t *testing.T) {
	t.Parallel()
	wantSyncs := func(s *store, call string, want int64, do func() error) {
		t.Helper()
		before := s.Stats().Writes.Syncs
		ok(t, do())
		if got := s.Stats().Writes.Syncs - before; got != want {
			t.Errorf("%s synced %d times, want %d", call, got, want)
		}
	}
	s := open(t, sift.Options{})
	batch := sift.Batch{NoSync: true}
	batch.Put(key(0), nil)
	wantSyncs(s, "Put", 1, func() error { return s.Put(key(0), nil) })
	wantSyncs(s, "Apply with Batch.NoSync", 0, func() error { return s.Apply(&batch) })
	wantSyncs(s, "Sync", 1, s.Sync)
	s = open(t, unsynced)
	wantSyncs(s, "Put with Options.NoSync", 0, func() error { return s.Put(key(0), nil) })
	wantSyncs(s, "Sync", 1, s.Sync)
}

func TestLoggerNeverSeesKeysOrValues(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	opts := tinyMemtable
	opts.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s := openIn(t, tinyTables, opts)
	for _, i := range shuffled(300) {
		s.put("secret"+string(key(i)), "secret")
	}
	s.reopenImage()
	s.compact(sift.Prefix([]byte("secret")))
	ok(t, s.Close())
	if log.Len() == 0 {
		t.Error("nothing was logged")
	}
	for _, form := range []string{"secret", "736563726574", "115 101 99 114", "c2VjcmV0"} { // text, hex, bytes, base64
		if strings.Contains(log.String(), form) {
			t.Errorf("the log holds %q:\n%s", form, &log)
		}
	}
}

func TestStatsAddUpAndSurviveJSON(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	ok(t, errorOf(json.Marshal(s.Stats()))) // no ratio is NaN while its divisor is zero
	const n, valueBytes = 1000, 100
	s.fill(shuffled(n), valueBytes)
	s.flush()
	for i := range n {
		ok(t, errorOf(s.Get(key(i))))
	}
	stats := s.Stats()
	w, d := stats.Writes, stats.Disk
	for claim, holds := range map[string]bool{
		"Batches":       w.Batches == n,
		"UserBytes":     w.UserBytes == int64(n*(len(key(0))+valueBytes)),
		"LogBytes":      w.LogBytes > w.UserBytes,
		"FlushBytes":    w.FlushBytes == d.TableBytes,
		"Amplification": w.Amplification == float64(w.LogBytes+w.FlushBytes+w.MergeBytes)/float64(w.UserBytes),
		"Gets":          stats.Reads.Gets == n && stats.Reads.BlocksRead == n && stats.Reads.TablesPerRead[1] == n,
		"Cache":         stats.Cache.Hits+stats.Cache.Misses == n,
		"Disk.Bytes":    d.Bytes == d.TableBytes+d.LogBytes+d.PinnedBytes,
		"TableBytes":    d.TableBytes == fileSizes(t, s.dir)[s.tables()[0].File],
		"Runs":          len(stats.Runs) == 1 && stats.Runs[0].Keys == n && stats.Compaction.Flushes == 1,
		"BudgetBytes":   stats.Memory.BudgetBytes == 256*mib,
	} {
		if !holds {
			t.Errorf("%s is wrong in %+v", claim, stats)
		}
	}

	encoded, err := json.Marshal(stats)
	ok(t, err)
	var decoded sift.Stats
	ok(t, json.Unmarshal(encoded, &decoded))
	if again, _ := json.Marshal(decoded); !bytes.Equal(again, encoded) {
		t.Errorf("%s came back as %s", encoded, again)
	}

	clear(stats.Runs[0].Tables[0].Range.Start) // a plain value shares nothing with the store
	clear(stats.Runs[0].Tables[0].Range.End)
	ok(t, errorOf(s.Get(key(1))))
}

// checkNames checks that each value prints as its name and parses back from it.
func checkNames[T interface {
	comparable
	fmt.Stringer
}](t *testing.T, names map[T]string) {
	t.Helper()
	for value, name := range names {
		var parsed T
		encoded, err := json.Marshal(value)
		if err = errors.Join(err, json.Unmarshal(encoded, &parsed)); err != nil ||
			value.String() != name || string(encoded) != strconv.Quote(name) || parsed != value {
			t.Errorf("%q prints as %q, encodes as %s and parses as %v: %v", name, value, encoded, parsed, err)
		}
		wantError(t, "parsing an unknown name", json.Unmarshal([]byte(`"unknown"`), &parsed), sift.ErrInvalid)
	}
}

func TestNamedConstantsPrintAndParse(t *testing.T) {
	checkNames(t, map[sift.FilterKind]string{sift.Bloom: "bloom", sift.Ribbon: "ribbon", sift.NoFilter: "none"})
	checkNames(t, map[sift.Strategy]string{sift.Adaptive: "adaptive", sift.Leveled: "leveled", sift.Tiered: "tiered"})
	checkNames(t, map[sift.Compression]string{sift.Snappy: "snappy", sift.NoCompression: "none"})
	checkNames(t, map[sift.Verdict]string{sift.FilterNotAsked: "not asked", sift.FilterAbsent: "absent", sift.FilterMaybe: "maybe"})
	checkNames(t, map[sift.Outcome]string{
		sift.NotHere: "not here", sift.Found: "found", sift.Deleted: "deleted",
		sift.RangeDeleted: "range deleted", sift.Expired: "expired", sift.NotReached: "not reached",
	})
}
