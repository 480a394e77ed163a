package upkeep

import (
	"math/rand/v2"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/sstable"
)

// olderRuns answers for the runs below a merge's output: whether a delete still has anything
// to hide, and how much of them the output makes dead. Damage there only makes it keep
// more; reads and merges of those runs report it.
//
// Looking up every write would double a merge's cost, so it samples. A write's chance follows
// what it may hide, so that no sample stands for much more than sampleBytes.
type olderRuns struct {
	runs                []*files.Run
	hidden              float64
	anyLarge            bool // the runs have large values
	sampleBytes         int64
	stride, untilSample int64 // about one value in stride is looked up
	random              *rand.Rand
	query               sstable.Query
	iter                sstable.Iter
}

const (
	samplesPerTable = 64
	minSampleBytes  = 4 << 10
	// A range of a few blocks is read, since its size in blocks says little.
	fewBlocks = 8
	// With a shorter stride than this, filters and indexes are worth caching.
	denseStride = 16
)

func newOlderRuns(below []files.Run, keys base.Range, tableBytes int64) *olderRuns {
	o := &olderRuns{random: rand.New(rand.NewPCG(uint64(base.NewIdentity()), 0))}
	o.query.SkipBlockCache, o.iter.SkipBlockCache = true, true
	var total, weighted float64
	for i := range below {
		tables := below[i].Overlapping(keys)
		if len(tables) > 0 {
			o.runs = append(o.runs, &below[i])
		}
		for _, t := range tables {
			total, weighted = total+float64(t.Bytes), weighted+float64(t.Bytes)*typicalRecordBytes(t)
			o.anyLarge = o.anyLarge || t.Props.ValueBytes > 0
		}
	}
	o.sampleBytes = max(min(tableBytes, int64(total))/samplesPerTable, minSampleBytes)
	o.stride = max(o.sampleBytes/max(int64(weighted/max(total, 1)), 1), 1)
	o.untilSample = 1 + o.random.Int64N(o.stride)
	return o
}

// typicalRecordBytes returns the size on disk of the record that a byte of a table is typically in.
func typicalRecordBytes(t *compaction.Table) float64 {
	return t.Props.TypicalShare() * float64(t.FileBytes)
}

// takeHidden returns the bytes hidden since it was last called.
func (o *olderRuns) takeHidden() int64 {
	hidden := int64(o.hidden)
	o.hidden = 0
	return hidden
}

// add notes a write of a key, and reports whether it must be kept.
func (o *olderRuns) add(key []byte, live bool) (needed bool) {
	if len(o.runs) == 0 {
		return live
	}
	if o.anyLarge {
		o.hideLarge(key)
	}
	if !live {
		return o.delete(key)
	}
	if o.untilSample--; o.untilSample == 0 {
		o.untilSample = 1 + o.random.Int64N(2*o.stride-1) // At random, so that no pattern in the keys can hide.
		o.sampleOverwrite(key)
	}
	return true
}

// hideLarge counts the large value that a write hides, if it does. Those are too few to sample.
func (o *olderRuns) hideLarge(key []byte) {
	o.query.SetKey(key)
	if !slices.ContainsFunc(o.runs, func(run *files.Run) bool {
		i, ok := run.Find(key)
		return ok && run.Run[i].Props.ValueBytes > 0 && run.Files[i].MayHoldLarge(&o.query)
	}) {
		return
	}
	if _, _, live := o.get(); live && o.query.Record.Large {
		o.hidden += float64(o.query.Record.Handle().StoredBytes)
	}
}

func (o *olderRuns) sampleOverwrite(key []byte) {
	o.query.SetKey(key)
	o.query.Uncached = o.stride >= denseStride
	if run, i, live := o.get(); live {
		bytes, _ := run.Files[i].Weigh(&o.query)
		o.hidden += float64(min(o.stride*bytes, run.Run[i].Bytes))
	}
	o.query.Uncached = false
}

// get reads the query's key, and returns the table that has its value, if that is live.
func (o *olderRuns) get() (run *files.Run, table int, live bool) {
	for _, run := range o.runs {
		if i, ok := run.Find(o.query.Key); ok {
			if probe, err := run.Files[i].Get(&o.query); probe.Found && err == nil {
				return run, i, o.query.Record.Outcome(0) == base.Live
			}
		}
	}
	return nil, 0, false
}

func (o *olderRuns) delete(key []byte) (needed bool) {
	o.query.SetKey(key)
	for _, run := range o.runs {
		if i, ok := run.Find(key); ok {
			if bytes, mayHold := run.Files[i].Weigh(&o.query); mayHold {
				o.hidden += float64(bytes)
				return true
			}
		}
	}
	return false
}

// deleteRange notes a range delete, and reports whether it must be kept.
func (o *olderRuns) deleteRange(keys base.Range) (needed bool) {
	for _, run := range o.runs {
		for i, end := run.Span(keys); i < end; i++ {
			o.hidden += o.bytesIn(run.Run[i], run.Files[i], keys)
			needed = true
		}
	}
	return needed
}

// bytesIn estimates the bytes of a table that lie in keys.
func (o *olderRuns) bytesIn(t *compaction.Table, file *files.Table, keys base.Range) float64 {
	if keys.Covers(t.Bounds) {
		return float64(t.WeightBytes())
	}
	if t.Props.Keys == 0 {
		return 0
	}
	keys = keys.Intersect(t.Bounds)
	part, _ := file.Estimate(keys, &o.query.Buffers)
	most := min(int64(part.Share*float64(t.FileBytes)), t.Bytes)
	if most > fewBlocks*max(int64(typicalRecordBytes(t)), 2<<10) {
		return float64(most + part.ValueBytes)
	}
	chance := min(8*float64(most+part.ValueBytes)/float64(o.sampleBytes), 1)
	if o.random.Float64() >= chance {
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
	return (float64(largeBytes) + min(float64(rawBytes)*float64(t.FileBytes)/float64(max(t.Props.RawBytes, 1)), float64(most))) / chance
}
