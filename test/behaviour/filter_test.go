package behaviour

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
)

var wordList = flag.String("words", "", "a file of words, one to a line, to load in place of generated ones")

// fillRuns deals key(0) to key(n-1) out among so many runs, each spanning the whole range.
func (s *store) fillRuns(runs, n int) {
	s.t.Helper()
	for run := range runs {
		for i := run; i < n; i += runs {
			ok(s.t, s.Put(key(i), noise(i, 50)))
		}
		s.flush()
	}
	if got := len(s.Stats().Runs); got != runs {
		s.t.Fatalf("%d flushes left %d runs", runs, got)
	}
}

// missAll looks up n absent keys.
func (s *store) missAll(n int) {
	s.t.Helper()
	for i := range n {
		if found, err := s.Has(absentKey(i)); found || err != nil {
			s.t.Fatalf("Has(%s) = %t, %v", absentKey(i), found, err)
		}
	}
}

// words returns distinct words in random order.
func words(t *testing.T) [][]byte {
	random := seeded(2)
	var list [][]byte
	if *wordList != "" {
		text, err := os.ReadFile(*wordList)
		ok(t, err)
		list = bytes.Fields(text)
	} else {
		syllables := bytes.Fields([]byte("a an ba ce di er fo gu hy in jo ka lé mi nu o pre qui re st 's ti un ve wo ze"))
		for range size(350_000, 60_000) {
			var word []byte
			for range 3 + random.IntN(4) {
				word = append(word, syllables[random.IntN(len(syllables))]...)
			}
			list = append(list, word)
		}
	}
	slices.SortFunc(list, bytes.Compare)
	list = slices.CompactFunc(list, bytes.Equal)
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

func TestAbsentWordsSeldomCostABlockRead(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		list := words(t)
		s := open(t, sift.Options{NoSync: true, MemtableBytes: mib})
		for i, word := range list {
			ok(t, s.Put(word, noise(i, 8)))
		}
		s.reopen()
		for i, word := range list {
			if value, err := s.Get(word); err != nil || !bytes.Equal(value, noise(i, 8)) {
				t.Fatalf("Get(%s) = %q, %v", word, value, err)
			}
		}
		if live := count(t, s, everything); live != len(list) {
			t.Errorf("a scan found %d of %d words", live, len(list))
		}
		// About as long as those reads take on a real clock. They, and not idleness, cause a merge.
		time.Sleep(time.Second / 2)

		stats := s.Stats()
		blocks := s.blocksReadBy(func() {
			for _, word := range list {
				if found, err := s.Has(append(slices.Clip(word), '#')); found || err != nil {
					t.Fatalf("Has(%s#) = %t, %v", word, found, err)
				}
			}
		})
		perWord := float64(blocks) / float64(len(list))
		t.Logf("%d words in %d runs at %.1f bits a key: %.4f block reads for each absent word",
			len(list), len(stats.Runs), stats.Filter.BitsPerKey, perWord)
		if perWord >= 0.025 {
			t.Error("want under 0.025")
		}
	})
}

func TestFiltersMeetTheirDesignedRateWithinTheirBudget(t *testing.T) {
	t.Parallel()
	for kind, maxRate := range map[sift.FilterKind]float64{sift.Bloom: 0.013, sift.Ribbon: 0.003} {
		const n = 50_000
		s := open(t, sift.Options{InMemory: true, Filter: sift.FilterOptions{Kind: kind}})
		s.fillRuns(1, n)
		s.missAll(n - 1)
		stats, table := s.Stats(), s.tables()[0]
		f := stats.Filter
		if f.Probes != n-1 || f.Negatives+f.FalsePositives != f.Probes || stats.Reads.BlocksRead > f.FalsePositives {
			t.Errorf("%v: %+v does not add up with %+v", kind, f, stats.Reads)
		}
		if f.BitsPerKey > 10.5 || f.ObservedRate > maxRate || table.Filter != kind ||
			table.ObservedRate > 1.5*table.DesignedRate || table.ObservedRate < table.DesignedRate/2 {
			t.Errorf("%v: %+v in %+v", kind, f, table)
		}
	}
}

func TestSmallRunsGetMoreFilterBitsAKey(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, sift.Options{InMemory: true})
		s.fillRuns(1, 50_000)
		for i := range 1000 {
			ok(t, s.Put(absentKey(i*50), nil))
		}
		s.flush()
		if tables := s.tables(); tables[0].BitsPerKey < tables[1].BitsPerKey+4 {
			t.Errorf("%.1f bits a key for 1,000 keys over %.1f for 50,000", tables[0].BitsPerKey, tables[1].BitsPerKey)
		}
	})
}

func TestRunsWithDifferentFilterKindsReadTogether(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s, want := open(t, sift.Options{NoSync: true, Compaction: sift.Tiered}), new(oracle)
		kinds := []sift.FilterKind{sift.Ribbon, sift.NoFilter, sift.Bloom}
		for run, kind := range kinds {
			s.opts.Filter.Kind = kind
			s.reopen()
			for i := run; i < 3000; i += len(kinds) {
				want.mirror(t, s, func(w writer) error { return w.Put(key(i), noise(i, 10)) })
			}
			s.flush()
		}
		stored := func() (kinds []sift.FilterKind) {
			for _, table := range slices.Backward(s.tables()) {
				kinds = append(kinds, table.Filter)
			}
			return kinds
		}
		if !slices.Equal(stored(), kinds) {
			t.Fatalf("the tables' filters are %v, want %v", stored(), kinds)
		}
		want.check(t, s, absentKey(7))
		s.verify()
		s.compact(everything)
		if !slices.Equal(stored(), kinds[2:]) {
			t.Errorf("after Compact the filters are %v, want %v", stored(), kinds[2:])
		}
	})
}

func tenantKey(tenant, item int) []byte { return fmt.Appendf(nil, "%04d/%03d", tenant, item) }

func TestPrefixScansAreExactWhateverTheFiltersPrefixLength(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s, want, random := openIn(t, tinyTables, tinyMemtable), new(oracle), seeded(22)
		for _, s.opts.Filter.PrefixBytes = range []int{4, 6, 2, -1, 20, 4} {
			s.reopen()
			for range 400 {
				k := tenantKey(random.IntN(10)*random.IntN(20), random.IntN(300))
				want.mirror(t, s, func(w writer) error { return w.Put(k, k) })
			}
			for _, write := range []func(writer) error{
				func(w writer) error { return w.Put(tenantKey(0, 0)[:3], nil) }, // shorter than the prefix
				func(w writer) error { return w.Delete(tenantKey(0, 1)) },
				// No filter holds the prefixes that this covers.
				func(w writer) error {
					return w.DeleteRange(sift.Range{Start: tenantKey(7, 100), End: tenantKey(12, 100)})
				},
			} {
				want.mirror(t, s, write)
				s.flush()
			}
			for tenant := range 30 {
				k := tenantKey(tenant, random.IntN(300))
				for length := 3; length <= len(k); length++ {
					want.checkScans(t, s, sift.Prefix(k[:length]))
				}
				want.checkScans(t, s, sift.Range{Start: k, End: tenantKey(tenant+1, 100)})
			}
		}
	})
}

func TestPrefixFiltersLetScansSkipTables(t *testing.T) {
	t.Parallel()
	const tenants, runs = 300, 3
	blocksPerScan := func(prefixBytes int) (perScan float64) {
		synctest.Test(t, func(t *testing.T) {
			s := open(t, sift.Options{InMemory: true, Compaction: sift.Tiered, Filter: sift.FilterOptions{PrefixBytes: prefixBytes}})
			for run := range runs {
				for tenant := run; tenant < tenants; tenant += runs + 1 { // every fourth has no keys
					for item := range 50 {
						ok(t, s.Put(tenantKey(tenant, item), noise(item, 20)))
					}
				}
				s.flush()
			}
			blocks := s.blocksReadBy(func() {
				for tenant := runs; tenant < tenants; tenant += runs + 1 {
					new(oracle).checkScans(t, s, sift.Prefix(tenantKey(tenant, 0)[:5]))
				}
			})
			perScan = float64(blocks) / (2 * tenants / (runs + 1))
		})
		return perScan
	}
	if with, without := blocksPerScan(4), blocksPerScan(-1); with > 0.2 || without < 1 {
		t.Errorf("a scan of an absent prefix reads %.2f blocks with a prefix filter and %.2f without", with, without)
	}
}

func outcomesOf(trace sift.Trace) map[sift.Outcome]int {
	outcomes := map[sift.Outcome]int{}
	for _, step := range trace.Steps {
		outcomes[step.Outcome]++
	}
	return outcomes
}

func TestExplainTellsWhatEachRunDid(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, sift.Options{InMemory: true, Compaction: sift.Tiered, Filter: sift.FilterOptions{BitsPerKey: 24}})
		s.fillRuns(1, 2000)
		s.fill([]int{100, 200, 900}, 1)
		ok(t, s.Delete(key(300)))
		ok(t, s.DeleteRange(keyRange(400, 402)))
		ok(t, s.PutTTL(key(500), nil, 1))
		s.flush()
		s.fill([]int{200}, 1)
		synctest.Wait()
		before := s.Stats()

		type step struct {
			inRange bool
			filter  sift.Verdict
			blocks  int
			outcome sift.Outcome
		}
		var (
			outside    = step{outcome: sift.NotHere}
			filtered   = step{true, sift.FilterAbsent, 0, sift.NotHere}
			found      = step{true, sift.FilterMaybe, 1, sift.Found}
			notReached = step{outcome: sift.NotReached}
		)
		for k, want := range map[string][2]step{
			string(key(100)):       {found, notReached},
			string(key(150)):       {filtered, found},
			string(key(200)):       {notReached, notReached},
			string(key(300)):       {{true, sift.FilterMaybe, 1, sift.Deleted}, notReached},
			string(key(401)):       {{true, sift.FilterAbsent, 0, sift.RangeDeleted}, notReached},
			string(key(1500)):      {outside, found},
			string(absentKey(150)): {filtered, filtered},
			"zebra":                {outside, outside},
		} {
			trace := s.explain([]byte(k))
			if len(trace.Steps) != 3 || trace.Steps[0].Run != -1 {
				t.Fatalf("Explain(%s) = %+v, want a memtable and two runs", k, trace)
			}
			for run, got := range trace.Steps[1:] {
				if got.Outcome == sift.NotReached && want[run] == notReached {
					continue
				}
				wantFile := ""
				if want[run].inRange {
					wantFile = before.Runs[run].Tables[0].File
				}
				if (step{got.InRange, got.Filter, got.BlocksRead, got.Outcome}) != want[run] || got.Run != run || got.File != wantFile {
					t.Errorf("Explain(%s), run %d: %+v, want %+v in %q", k, run, got, want[run], wantFile)
				}
			}
			if trace.Found != (outcomesOf(trace)[sift.Found] == 1) || trace.BlocksRead != want[0].blocks+want[1].blocks {
				t.Errorf("Explain(%s) does not add up: %+v", k, trace)
			}
		}
		time.Sleep(time.Nanosecond)
		if trace := s.explain(key(500)); trace.Found || outcomesOf(trace)[sift.Expired] != 1 {
			t.Errorf("Explain of an expired key = %+v", trace)
		}
		if after := s.Stats(); after.Reads != before.Reads || after.Filter != before.Filter || after.Cache != before.Cache {
			t.Errorf("Explain moved the counters from %+v to %+v", before, after)
		}
	})
}
