package behaviour

import (
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/engine"
)

var (
	seeds     = flag.Uint64("seeds", 1, "how many seeds the model test runs for each setup and key shape")
	firstSeed = flag.Uint64("first-seed", 1, "the model test's first seed")
)

// A setup is the options and the scale of a model run.
type setup struct {
	name       string
	opts       sift.Options
	tableBytes int64
	keys       int // distinct ids
	steps      int
	burst      int // most writes in one step; also how many a run starts with
}

var setups = []setup{
	{"adaptive", tinyMemtable, 2 * kib, 600, 400, 60},
	{"synced", sift.Options{Key: storeKey(0), MemtableBytes: 8 * kib, HistoryBytes: ampleHistory}, 4 * kib, 40, 300, 6},
	{"leveled", sift.Options{
		Key: storeKey(0), NoSync: true, MemtableBytes: 8 * kib, Compaction: sift.Leveled, Compression: sift.NoCompression,
		Filter: sift.FilterOptions{Kind: sift.Ribbon, PrefixBytes: 2},
	}, 4 * kib, 1500, 300, 150},
	{"tiered", sift.Options{
		InMemory: true, MemtableBytes: 4 * kib, Compaction: sift.Tiered, HistoryBytes: 16 * kib,
		Filter: sift.FilterOptions{BitsPerKey: 2, PrefixBytes: 41},
	}, kib, 2000, 600, 150},
	{"unfiltered", sift.Options{
		InMemory: true, MemtableBytes: 4 * kib, Filter: sift.FilterOptions{Kind: sift.NoFilter},
	}, 512, 300, 1000, 30},
	// Over 10,000 keys in one memtable, and in one table whose index does not fit in memory.
	{"large", sift.Options{NoSync: true, MemtableBytes: 8 * mib}, 4 * mib, 40_000, 60, 20_000},
	{"paged", sift.Options{Key: storeKey(0), NoSync: true, MemoryBytes: 256 * kib, MemtableBytes: 250 * kib}, 4 * mib, 40_000, 60, 20_000},
	{"followed", withHistory, 2 * kib, 300, 200, 30},
}

func storeKey(n int) []byte { return fmt.Appendf(nil, "%032d", n) }

func TestModelAgreesWithSortedSlice(t *testing.T) {
	t.Parallel()
	for i, setup := range setups {
		for j, shape := range keyShapes {
			if j != (i+1)%len(keyShapes) && !*fullScale && (testing.Short() || setup.keys > 10_000) {
				continue
			}
			for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
				t.Run(fmt.Sprintf("%s/%s/seed%d", setup.name, shape.name, seed), func(t *testing.T) {
					inBubble(t, func(t *testing.T) { runModel(t, setup, shape, seed) })
				})
			}
		}
	}
}

// A modelRun makes the same random calls on a store and an oracle. The seed fixes the
// calls, but not how far background work has got at each.
type modelRun struct {
	t     *testing.T
	rand  *rand.Rand
	setup setup
	shape keyShape
	step  int

	store     *store
	want      *oracle
	batch     sift.Batch // reused, as callers do
	snapshots []heldSnapshot
	cursors   []*trackedCursor
	followers
}

type heldSnapshot struct {
	*sift.Snapshot
	want *oracle
}

type action struct {
	name   string
	weight int
	do     func(*modelRun)
}

var actions = []action{
	{"write", 300, (*modelRun).writeOne},
	{"burst", 60, (*modelRun).writeBurst},
	{"apply", 80, (*modelRun).applyBatch},
	{"ingest", 6, (*modelRun).ingest},
	{"update", 60, (*modelRun).update},
	{"add", 30, func(m *modelRun) { m.add(m.store, m.want) }},
	{"delete from", 3, func(m *modelRun) { m.deleteFrom(m.store, m.want) }},
	{"begin", 25, (*modelRun).begin},
	{"delete all", 1, (*modelRun).deleteAll},
	{"read", 200, func(m *modelRun) { m.read(m.store, m.want) }},
	{"write bucket", 30, func(m *modelRun) { m.writeBucket(m.store, m.want) }},
	{"estimate", 10, (*modelRun).estimate},
	{"explain", 20, (*modelRun).explain},
	{"take snapshot", 20, (*modelRun).takeSnapshot},
	{"read snapshot", 60, (*modelRun).readSnapshot},
	{"open cursor", 20, (*modelRun).openCursor},
	{"move cursor", 60, (*modelRun).moveCursor},
	{"sleep", 25, (*modelRun).sleep},
	{"let merges finish", 20, func(*modelRun) { synctest.Wait() }},
	{"flush", 25, func(m *modelRun) { m.store.flush() }},
	{"compact", 12, func(m *modelRun) { m.store.compact(m.readRange()) }},
	{"wait idle", 4, func(m *modelRun) { m.store.waitIdle() }},
	{"sync", 4, func(m *modelRun) { ok(m.t, m.store.Sync()) }},
	{"reopen", 6, func(m *modelRun) { m.restart((*store).reopen) }},
	{"recover", 8, func(m *modelRun) { m.closeReadOnly(); m.restart((*store).reopenImage) }},
	{"rekey", 10, (*modelRun).rekey},
	{"feed replica", 15, (*modelRun).feedReplica},
	{"refresh", 30, (*modelRun).refresh},
	{"copy", 4, (*modelRun).checkCopy},
}

func runModel(t *testing.T, setup setup, shape keyShape, seed uint64) {
	m := &modelRun{
		t:     t,
		rand:  rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(setup.name+shape.name))))),
		setup: setup,
		shape: shape,
		store: openIn(t, engine.Env{TableBytes: setup.tableBytes}, setup.opts),
		want:  new(oracle),
	}
	var history []string
	defer func() {
		if t.Failed() {
			t.Logf("failed at step %d, after %q", m.step, history[max(0, len(history)-20):])
		}
	}()

	// Each run leaves out some kinds of action, which would otherwise always clear away
	// the states that only their absence builds up.
	var urn []action
	for i, a := range actions {
		if i == 0 || m.rand.IntN(6) > 0 {
			for range a.weight {
				urn = append(urn, a)
			}
		}
	}
	for range setup.burst {
		m.want.mirror(t, m.store, m.randomPut())
	}
	for ; m.step < setup.steps; m.step++ {
		a := urn[m.rand.IntN(len(urn))]
		history = append(history, a.name)
		m.want.expire()
		a.do(m)
	}
	history = append(history, "final checks")
	m.finish()
}

func (m *modelRun) finish() {
	m.want.expire()
	m.want.checkScans(m.t, m.store, everything)
	m.feedReplica()
	m.releaseViews()
	m.store.compact(everything)
	m.want.expire()
	m.want.check(m.t, m.store, m.keys(100)...)
	m.store.verify()
	ok(m.t, m.store.Err())
	if stats := m.store.Stats(); len(stats.Runs) > 1 || stats.Views.Pinned != 0 {
		m.t.Errorf("after Compact with no view open: %d runs, %d pinned views", len(stats.Runs), stats.Views.Pinned)
	}
}
