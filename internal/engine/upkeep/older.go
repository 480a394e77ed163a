package upkeep

import (
	"math/rand/v2"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/sstable"
)

// older answers for the runs below a merge's output: whether a delete still has anything
// to hide, and how much of them the output makes dead. Damage there only makes it keep
// more; reads and merges of those runs report it.
type older struct {
	runs   []*files.Run
	hidden float64
	probe  sstable.Query

	// Looking up every value would double a merge's cost, so about one in stride is.
	stride, untilSample int
	random              *rand.Rand
	sample              sstable.Query
}

// samplesPerTable is how many lookups a full table's values get, if the records under them
// are of their own size. Larger records get more, since each one missed matters more.
const samplesPerTable = 64

func newOlder(below []files.Run, keys base.Range, tableBytes int64) *older {
	o := &older{random: rand.New(rand.NewPCG(uint64(base.NewIdentity()), 0))}
	o.sample.Uncached = true
	recordBytes := int64(1)
	for i := range below {
		overlapping := below[i].Overlapping(keys)
		for _, t := range overlapping {
			if t.Props.Keys > 0 {
				recordBytes = max(recordBytes, t.FileBytes/t.Props.Keys)
			}
		}
		if len(overlapping) > 0 {
			o.runs = append(o.runs, &below[i])
		}
	}
	o.stride = int(max(tableBytes/samplesPerTable/recordBytes, 1))
	o.untilSample = 1 + o.random.IntN(o.stride)
	return o
}

// takeHidden returns the bytes hidden since it was last called.
func (o *older) takeHidden() int64 {
	hidden := int64(o.hidden)
	o.hidden = 0
	return hidden
}

// overwrite notes a live value.
func (o *older) overwrite(key []byte) {
	if o.untilSample--; o.untilSample == 0 {
		o.sampleOverwrite(key)
	}
}

func (o *older) sampleOverwrite(key []byte) {
	o.untilSample = 1 + o.random.IntN(2*o.stride-1) // At random, so that no pattern in the keys can hide.
	o.sample.SetKey(key)
	for _, run := range o.runs {
		i, ok := run.Find(key)
		if !ok {
			continue
		}
		if probe, err := run.Files[i].Get(&o.sample); probe.Found && err == nil {
			if o.sample.Record.Outcome(0) == base.Live {
				bytes, _ := run.Files[i].Weigh(&o.sample)
				o.hidden += float64(min(int64(o.stride)*bytes, run.Run[i].Bytes))
			}
			return
		}
	}
}

// delete notes a tombstone, and reports whether it must be kept.
func (o *older) delete(key []byte) bool {
	if len(o.runs) == 0 {
		return false
	}
	o.probe.SetKey(key)
	for _, run := range o.runs {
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
	for _, run := range o.runs {
		for i, end := run.Span(keys); i < end; i++ {
			bytes, _ := run.Share(i, keys)
			o.hidden += float64(bytes)
			needed = true
		}
	}
	return needed
}
