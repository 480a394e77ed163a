package compaction_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

// Unlike the simulation, this model has every key, range deletes, and the bounds that real tables get.
const modelKeys, recordBytes = 60, 1000

func modelKey(i int) string { return fmt.Sprintf("%02d", i) }

// content is what a file holds. A value of 0 is a tombstone.
type content struct {
	values  map[string]int
	deletes base.Ranges
}

type model struct {
	t      *testing.T
	random *rand.Rand
	queue  *compaction.Queue
	tables []*compaction.Table
	files  []content
	want   [modelKeys]int
}

func (m *model) runs() []compaction.Run { return compaction.Runs(m.tables) }

func (m *model) apply(edit compaction.Change) {
	var ok bool
	if m.tables, ok = edit.Apply(m.tables); !ok {
		m.t.Fatal("an edit does not fit")
	}
}

func (m *model) randomRange() (start, end int, keys base.Range) {
	start = m.random.IntN(modelKeys)
	end = min(start+1+m.random.IntN(1+m.random.IntN(20)), modelKeys)
	keys = base.Range{Start: []byte(modelKey(start)), End: []byte(modelKey(end))}
	if m.random.IntN(2) == 0 {
		keys.End = base.Successor([]byte(modelKey(end - 1)))
	}
	return start, end, keys
}

// read merges what some runs hold in keys.
func (m *model) read(keys base.Range, wanted func(compaction.RunID) bool) content {
	c := content{values: map[string]int{}}
	for _, t := range slices.Backward(m.tables) {
		if part, file := t.Bounds.Intersect(keys), m.files[t.File]; wanted(t.Run) {
			for _, r := range file.deletes.AppendClipped(nil, part) {
				c.deleteRange(r)
			}
			for key, value := range file.values {
				if part.Contains([]byte(key)) {
					c.values[key] = value
				}
			}
		}
	}
	return c
}

func (c *content) deleteRange(keys base.Range) {
	maps.DeleteFunc(c.values, func(key string, _ int) bool { return keys.Contains([]byte(key)) })
	c.deletes = base.Union(append(c.deletes, keys))
}

// write cuts content into tables, keeping only the deletes that an older table overlaps, until commit refuses.
func (m *model) write(c content, keys base.Range, run compaction.RunID, commit func(base.Range, []*compaction.Table) bool) bool {
	hides := func(r base.Range) bool {
		return slices.ContainsFunc(m.tables, func(t *compaction.Table) bool { return t.Run < run && t.Bounds.Overlaps(r) })
	}
	for rest := slices.Sorted(maps.Keys(c.values)); ; {
		part, file, batch := keys, content{values: map[string]int{}}, rest[:min(len(rest), 2+m.random.IntN(6))]
		if rest = rest[len(batch):]; len(rest) > 0 {
			part.End, keys.Start = []byte(rest[0]), []byte(rest[0])
		}
		file.deletes = slices.DeleteFunc(c.deletes.AppendClipped(nil, part), func(r base.Range) bool { return !hides(r) })
		t := &compaction.Table{Run: run, File: base.FileNum(len(m.files))}
		t.Props.Format, t.Props.RangeDeletes = base.DefaultSettings.TableFormat, int64(len(file.deletes))
		held := slices.Clone(file.deletes)
		for _, key := range batch {
			if r := (base.Range{Start: []byte(key), End: base.Successor([]byte(key))}); c.values[key] != 0 || hides(r) {
				file.values[key], held = c.values[key], append(held, r)
				if t.Props.Keys++; c.values[key] == 0 {
					t.Props.Tombstones++
				}
			}
		}
		var added []*compaction.Table
		if held = base.Union(held); len(held) > 0 {
			t.Bounds = held[0].Hull(held[len(held)-1])
			t.Props.TombstoneBytes = t.Props.Tombstones + t.Props.RangeDeletes
			t.Props.RawBytes = recordBytes * (t.Props.Keys + t.Props.RangeDeletes)
			t.Bytes, t.FileBytes = t.Props.RawBytes, t.Props.RawBytes
			m.files, added = append(m.files, file), append(added, t)
		}
		if ok := commit(part, added); !ok || len(rest) == 0 {
			return ok
		}
	}
}

func (m *model) flush(run compaction.RunID) {
	c := content{values: map[string]int{}}
	for range 1 + m.random.IntN(20) {
		start, end, keys := m.randomRange()
		switch kind := m.random.IntN(12); {
		case kind == 0:
			c.deleteRange(keys)
			clear(m.want[start:end])
		case kind < 4:
			c.values[modelKey(start)], m.want[start] = 0, 0
		default:
			c.values[modelKey(start)], m.want[start] = int(run), int(run)
		}
	}
	m.write(c, base.Range{}, run, func(_ base.Range, added []*compaction.Table) bool {
		m.apply(compaction.Change{Added: added})
		return true
	})
	m.queue.Earn(0)
	m.queue.Invalidate()
}

// step does one task. If it may fail, it often stops partway and leaves tables clipped.
func (m *model) step(mayFail bool) {
	m.queue.Plan(compaction.Situation{Runs: m.runs(), Now: now})
	task, ok := m.queue.Next()
	if !ok {
		return
	}
	commit := func(keys base.Range, added []*compaction.Table) bool {
		edit, runs := compaction.Change{Added: added}, m.runs()
		task.Job.Cut(&edit, runs, keys, task.Step.Action == compaction.Move, func(run, table int, _ base.Range) (int64, error) {
			return m.random.Int64N(1 + runs[run][table].Bytes), nil
		})
		m.apply(edit)
		return !mayFail || m.random.IntN(3) > 0
	}
	var err error
	if task.Step.Action != compaction.Rewrite {
		commit(task.Step.Keys, nil)
	} else if !m.write(m.read(task.Step.Keys, task.Job.Owns), task.Step.Keys, task.Job.Oldest, commit) {
		err = errors.New("cut short")
	}
	m.queue.Finish(task, 0, err)
}

// traces returns every key that a table's bounds or any part of its file gives away.
func (m *model) traces() map[string]bool {
	found := map[string]bool{}
	for _, t := range m.tables {
		for key := range m.files[t.File].values {
			found[key] = true
		}
		for _, r := range append(base.Ranges{t.Bounds}, m.files[t.File].deletes...) {
			found[strings.TrimRight(string(r.Start), "\x00")], found[strings.TrimRight(string(r.End), "\x00")] = true, true
		}
	}
	return found
}

func TestRequestLeavesNoTraceOfADeletedKey(t *testing.T) {
	seeds := uint64(600)
	if testing.Short() {
		seeds = 15
	}
	for seed := range seeds {
		p := policy(strategies[seed%3].Strategy)
		p.TableBytes = 4 * recordBytes
		m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), queue: compaction.NewQueue(p, 0)}
		for run := range compaction.RunID(30) {
			m.flush(run + 1)
			for range m.random.IntN(3) {
				m.step(true)
			}
			if m.random.IntN(3) > 0 {
				continue
			}
			start, end, keys := m.randomRange()
			for r := m.queue.Request(keys); !r.Done; {
				m.step(false)
			}
			traces, all := m.traces(), m.read(base.Range{}, func(compaction.RunID) bool { return true })
			for i, want := range m.want {
				if got := all.values[modelKey(i)]; got != want {
					t.Fatalf("seed %d, run %d: key %d is %d, want %d", seed, run, i, got, want)
				}
				if start <= i && i < end && want == 0 && traces[modelKey(i)] {
					t.Fatalf("seed %d, run %d: key %d is left after a request for %q", seed, run, i, keys)
				}
			}
		}
	}
}

func TestSmallRequestIsCheapOnALargeStore(t *testing.T) {
	n := samples(20_000_000)
	s := simulate(t, base.Adaptive, 20_000_000, uniform)
	s.waitIdle()
	for key := 0; key < n; key += n / 10 { // one small table that spans the store
		s.delete(uint32(key))
	}
	s.waitIdle()
	before := s.mergedBytes
	r := s.queue.Request(span(uint32(n/10), uint32(n/10+1)))
	s.waitIdle()
	s.verify(s.last)
	if merged := s.mergedBytes - before; !r.Done || merged == 0 || merged > s.tableBytes/20 {
		t.Errorf("%+v rewrote %d of %d bytes", r, merged, s.tableBytes)
	}
}
