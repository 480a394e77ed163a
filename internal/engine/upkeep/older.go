package upkeep

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/sstable"
)

// older answers for the runs below a merge's output: whether a delete still has anything
// to hide, and how much of them the output makes dead. Damage there only makes it keep
// more; reads and merges of those runs report it.
//
// Looking up every write would double a merge's cost, so it samples. A write's chance follows
// what it may hide, so that no sample stands for much more than sampleBytes.
type older struct {
	runs        []olderRun
	hidden      float64
	anyLarge    bool // the runs have large values
	sampleBytes float64
	random      *rand.Rand

	values, nextSample int64 // counts of calls to overwrite
	probe, sample      sstable.Query
	iter               sstable.Iter
}

type olderRun struct {
	*files.Run
	recordBytes        int64 // of the record that a byte is typically in
	stride, nextSample int64 // about one value in stride is looked up here
}

const (
	samplesPerTable = 64
	minSampleBytes  = 4 << 10
	// A range of a few blocks is read, since its size in blocks says little.
	fewBlocks = 8
	// With a shorter stride than this, filters and indexes are worth caching.
	denseStride = 16
)

func newOlder(below []files.Run, keys base.Range, tableBytes int64) *older {
	o := &older{random: rand.New(rand.NewPCG(uint64(base.NewIdentity()), 0))}
	o.sample.Uncached, o.iter.SkipBlockCache = true, true
	var total int64
	for i := range below {
		if tables := below[i].Overlapping(keys); len(tables) > 0 {
			bytes, recordBytes := measure(tables)
			o.anyLarge = o.anyLarge || slices.ContainsFunc(tables, func(t *compaction.Table) bool { return t.Props.ValueBytes > 0 })
			o.runs, total = append(o.runs, olderRun{Run: &below[i], recordBytes: recordBytes}), total+bytes
		}
	}
	sampleBytes := max(min(tableBytes, total)/samplesPerTable, minSampleBytes)
	o.sampleBytes = float64(sampleBytes)
	for i := range o.runs {
		run := &o.runs[i]
		run.stride = max(sampleBytes/run.recordBytes, 1)
		run.nextSample = 1 + o.random.Int64N(run.stride)
	}
	return o
}

// measure returns the size of some tables, and that of the record which a byte of them is typically in.
func measure(tables []*compaction.Table) (bytes, recordBytes int64) {
	var weighted float64
	for _, t := range tables {
		bytes, weighted = bytes+t.Bytes, weighted+float64(t.Bytes)*t.Props.TypicalShare()*float64(t.FileBytes)
	}
	return bytes, max(int64(weighted/float64(max(bytes, 1))), 1)
}

// takeHidden returns the bytes hidden since it was last called.
func (o *older) takeHidden() int64 {
	hidden := int64(o.hidden)
	o.hidden = 0
	return hidden
}

// draw decides whether to read the data of a write that may hide so many bytes. It returns how many
// such writes this one then stands for, or else 0.
func (o *older) draw(bytes int64) float64 {
	chance := min(8*float64(bytes)/o.sampleBytes, 1)
	if o.random.Float64() >= chance {
		return 0
	}
	return 1 / chance
}

// overwrite notes a live value.
func (o *older) overwrite(key []byte) {
	if o.anyLarge {
		o.hideLarge(key)
	}
	if o.values++; o.values >= o.nextSample {
		o.sampleOverwrite(key)
	}
}

// hideLarge counts the large value that a write hides, if it does. Those are too few to sample.
func (o *older) hideLarge(key []byte) {
	o.probe.SetKey(key)
	if slices.ContainsFunc(o.runs, func(run olderRun) bool {
		i, ok := run.Find(key)
		return ok && run.Run.Run[i].Props.ValueBytes > 0 && run.Files[i].MayHoldLarge(&o.probe)
	}) && o.liveIn(key) >= 0 && o.sample.Record.Large {
		o.hidden += float64(o.sample.Record.Handle().StoredBytes)
	}
}

func (o *older) sampleOverwrite(key []byte) {
	o.probe.SetKey(key)
	o.nextSample = math.MaxInt64
	for i := range o.runs {
		run := &o.runs[i]
		if o.values == run.nextSample {
			run.nextSample += 1 + o.random.Int64N(2*run.stride-1) // At random, so that no pattern in the keys can hide.
			o.sampleRun(i)
		}
		o.nextSample = min(o.nextSample, run.nextSample)
	}
}

func (o *older) sampleRun(i int) {
	run, key := &o.runs[i], o.probe.Key
	at, ok := run.Find(key)
	if !ok {
		return
	}
	o.probe.Uncached = run.stride >= denseStride
	bytes, _ := run.Files[at].Weigh(&o.probe)
	o.probe.Uncached = false
	bytes = min(run.stride*bytes, run.Run.Run[at].Bytes)
	if count := o.draw(bytes); count > 0 && o.liveIn(key) == i {
		o.hidden += count * float64(bytes)
	}
}

// liveIn returns the index of the run whose value for key was the current one, or -1.
func (o *older) liveIn(key []byte) int {
	o.sample.SetKey(key)
	for i := range o.runs {
		run := &o.runs[i]
		at, ok := run.Find(key)
		if !ok {
			continue
		}
		if probe, err := run.Files[at].Get(&o.sample); probe.Found && err == nil {
			if o.sample.Record.Outcome(0) == base.Live {
				return i
			}
			break
		}
	}
	return -1
}

// delete notes a tombstone, and reports whether it must be kept.
func (o *older) delete(key []byte) bool {
	if len(o.runs) == 0 {
		return false
	}
	if o.anyLarge {
		o.hideLarge(key)
	}
	o.probe.SetKey(key)
	for r := range o.runs {
		run := &o.runs[r]
		if i, ok := run.Find(key); ok {
			if bytes, mayHold := run.Files[i].Weigh(&o.probe); mayHold {
				o.hidden += float64(bytes)
				return true
			}
		}
	}
	return false
}

// deleteRange notes a range delete, and reports whether it must be kept.
func (o *older) deleteRange(keys base.Range) (needed bool) {
	for r := range o.runs {
		run := &o.runs[r]
		for i, end := run.Span(keys); i < end; i++ {
			o.hidden += o.bytesIn(run, i, keys)
			needed = true
		}
	}
	return needed
}

// bytesIn estimates the bytes of a run's i'th table that lie in keys.
func (o *older) bytesIn(run *olderRun, i int, keys base.Range) float64 {
	t, file := run.Run.Run[i], run.Files[i]
	if keys.Covers(t.Bounds) {
		return float64(t.WeightBytes())
	}
	if t.Props.Keys == 0 {
		return 0
	}
	keys = keys.Intersect(t.Bounds)
	part, _ := file.Estimate(keys, &o.probe.Buffers)
	most := min(int64(part.Share*float64(t.FileBytes)), t.Bytes)
	if most > fewBlocks*max(run.recordBytes, 2<<10) {
		return float64(most + part.ValueBytes)
	}
	count := o.draw(most + part.ValueBytes)
	if count == 0 {
		return 0
	}
	var rawBytes, largeBytes int64
	o.iter.Seek(file.Reader, keys, false)
	defer o.iter.Seek(nil, base.Range{}, false)
	for records, _ := o.iter.Next(); len(records) > 0; records, _ = o.iter.Next() {
		for _, r := range records {
			if rawBytes += int64(len(r.Key) + len(r.Value)); r.Large {
				largeBytes += r.Handle().StoredBytes
			}
		}
	}
	return count * (float64(largeBytes) + min(float64(rawBytes)*float64(t.FileBytes)/float64(max(t.Props.RawBytes, 1)), float64(most)))
}
