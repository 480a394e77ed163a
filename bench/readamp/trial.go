package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/host"
	"github.com/siftkv/sift/bench/internal/workload"
	"github.com/siftkv/sift/internal/base/vfs"
	siftengine "github.com/siftkv/sift/internal/engine"
)

// pauses is how often a load stops for lookups.
const pauses = 16

// A trial is the measurement of one setup.
type trial struct {
	setup
	dir     string
	lookups int // of absent keys, in each state
	files   *countingFS
	store   engine.Store
	worker  *workload.Worker
}

func measure(s setup, lookups int) (r result, err error) {
	t := trial{setup: s, lookups: lookups, files: &countingFS{FS: vfs.OS}}
	if s.Bits == 0 {
		t.lookups /= 10 // each one reads a block from each run
	}
	if t.dir, err = os.MkdirTemp("", "sift-readamp-"); err != nil {
		return r, err
	}
	defer os.RemoveAll(t.dir)
	if err := t.open(); err != nil {
		return r, err
	}
	r.Setup = s
	if r.Pauses, err = t.load(); err == nil {
		r.Loading = mean(r.Pauses[pauses/2:])
		r.Settled, err = t.settle()
	}
	if err = errors.Join(err, t.store.Close()); err != nil {
		return r, fmt.Errorf("%s: %w", s.family(), err)
	}
	return r, nil
}

func (t *trial) open() error {
	data, err := dataset.New(dataset.Spec{
		Keys: t.Keys, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half, Sequential: t.Sequential,
	})
	if err != nil {
		return err
	}
	e, err := engine.Named(t.Engine)
	if err != nil {
		return err
	}
	t.store, err = e.Open(t.dir, engine.Config{
		SiftEnv:       &siftengine.Env{FS: t.files, EvenFilters: t.Even},
		MemtableBytes: t.MemtableBytes,
		// Room for filters and indexes, and for little data.
		CacheBytes: max(t.MemtableBytes, 4<<20+8*int64(t.Keys)),
		FilterBits: t.Bits, Ribbon: t.Ribbon, Strategy: t.Strategy, CountFilters: true, Cold: true,
	})
	if err != nil {
		return err
	}
	// An engine's last read path is the one that asks every filter.
	paths := t.store.ReadPaths()
	t.worker = workload.NewWorker(t.store.NewClient(paths[len(paths)-1]), data, 1)
	return nil
}

func (t *trial) load() (states [pauses]state, err error) {
	for i := range states {
		loaded := (i + 1) * t.Keys / pauses
		if err := t.write(i*t.Keys/pauses, loaded); err != nil {
			return states, err
		}
		// Few lookups, as wasted reads are what prompts sift's default strategy to merge.
		if err := t.observe(&states[i], loaded, t.lookups/2/pauses); err != nil {
			return states, err
		}
	}
	return states, nil
}

// write loads the keys from one place to another in the order of loading.
func (t *trial) write(from, to int) error {
	const entryBytes = 160 // with room for each engine's overhead, so that it has not flushed yet
	step := int(t.MemtableBytes / entryBytes)
	for ; t.Paced && from/step < to/step; from += step - from%step {
		if err := errors.Join(t.worker.Load(from, from+step-from%step), t.catchUp()); err != nil {
			return err
		}
	}
	return t.worker.Load(from, to)
}

// catchUp flushes, and waits for the merges that would run while writes go on. For
// sift these are fewer than WaitIdle's.
func (t *trial) catchUp() error {
	store, ok := t.store.(*engine.SiftStore)
	if !ok {
		_, err := t.store.Settle()
		return err
	}
	err := store.DB.Flush()
	// The debt is also zero while a merge is being planned or committed.
	engine.AwaitQuiet(60*time.Millisecond, func() (int64, bool) {
		stats := store.DB.Stats()
		return stats.Compaction.Merges + stats.Writes.MergeBytes, stats.Compaction.DebtBytes > 0 && store.DB.Err() == nil
	})
	return err
}

// mean leaves out device bytes, which a load does not count.
func mean(states []state) (m state) {
	n := float64(len(states))
	for _, s := range states {
		m.StoredBits, m.Runs, m.Theory = m.StoredBits+s.StoredBits/n, m.Runs+s.Runs/n, m.Theory+s.Theory/n
		m.Absent.add(s.Absent, n)
		m.Present.add(s.Present, n)
	}
	return m
}

// add adds one n'th of another cost.
func (c *cost) add(o cost, n float64) {
	c.Probes, c.Blocks = c.Probes+o.Probes/n, c.Blocks+o.Blocks/n
	c.FileReads, c.FileBytes = c.FileReads+o.FileReads/n, c.FileBytes+o.FileBytes/n
}

func (t *trial) settle() (s state, err error) {
	if _, err := t.store.Settle(); err != nil {
		return s, err
	}
	if t.Compacted {
		if err := t.store.Compact(); err != nil {
			return s, err
		}
	}
	// One hold covers all that follows, so that the lookups cannot improve the tree.
	defer t.files.hold()()
	present := func() error { return t.worker.GetLoaded(t.Keys) }
	if err := repeat(max(t.lookups/10, t.Keys/200), present); err != nil { // loads filters and indexes
		return s, err
	}
	if err := t.observeHeld(&s, t.Keys, t.lookups); err != nil {
		return s, err
	}
	// So few reach the device that nearly all of them find their page missing.
	coldReads := min(2000, 1+t.Keys/1000)
	if s.Present.DeviceBytes, err = t.deviceBytes(coldReads, present); err != nil {
		return s, err
	}
	coldLookups := min(t.lookups/2, 1+int(float64(coldReads)/max(s.Absent.Blocks, 1e-6)))
	s.Absent.DeviceBytes, err = t.deviceBytes(coldLookups, t.worker.GetAbsent)
	return s, err
}

func (t *trial) observe(s *state, loaded, lookups int) error {
	defer t.files.hold()()
	return t.observeHeld(s, loaded, lookups)
}

// observeHeld fills s in with the store's present state.
func (t *trial) observeHeld(s *state, loaded, lookups int) error {
	runs, theory := t.predict()
	s.Runs, s.Theory = float64(runs), theory
	lookupErr := errors.Join(
		t.count(&s.Present, 1+lookups/20, func() error { return t.worker.GetLoaded(loaded) }),
		t.count(&s.Absent, 1+lookups, t.worker.GetAbsent))
	// Last, as a peer cannot be held still, and may flush its first table during the lookups.
	counts, err := t.store.Filters()
	s.StoredBits = 8 * float64(counts.Bytes) / float64(max(1, counts.Keys))
	return errors.Join(lookupErr, err)
}

func (t *trial) count(c *cost, n int, lookup func() error) error {
	before, beforeErr := t.store.Filters()
	reads, bytes := t.files.reads.Load(), t.files.bytes.Load()
	err := repeat(n, lookup)
	after, afterErr := t.store.Filters()
	c.add(cost{
		Probes: float64(after.Probes - before.Probes), Blocks: float64(after.Passed - before.Passed),
		FileReads: float64(t.files.reads.Load() - reads), FileBytes: float64(t.files.bytes.Load() - bytes),
	}, float64(n))
	return errors.Join(beforeErr, err, afterErr)
}

func (t *trial) deviceBytes(n int, lookup func() error) (float64, error) {
	evictErr := host.Evict(t.dir)
	before, beforeErr := host.Use()
	err := repeat(n, lookup)
	after, afterErr := host.Use()
	return float64(after.ReadBytes-before.ReadBytes) / float64(n), errors.Join(evictErr, beforeErr, err, afterErr)
}

func repeat(n int, lookup func() error) (err error) {
	for ; n > 0 && err == nil; n-- {
		err = lookup()
	}
	return err
}
