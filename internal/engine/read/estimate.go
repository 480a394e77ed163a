package read

import (
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/sstable"
)

// A key may have a record in several layers, and only the newest decides. So a record counts for one
// if it is live or a newer layer has its key, and for one less if an older layer has it. Those of a
// key add up to one if it is live, and otherwise to none.
// Tables know how many records of each kind lie in a range, and for a sample of those the other
// layers' filters tell what each counts for.
type estimator struct {
	*query
	keys            base.Range
	deleted         []base.Ranges // for each layer, by the range deletes of newer ones
	liveKeys, bytes float64
}

// Estimate returns about how many live keys there are in a range, and the size of all its
// records. It reads no data block.
func (r *Reader) Estimate(keys base.Range) (liveKeys, bytes float64, err error) {
	q, err := r.begin()
	if err != nil {
		return 0, 0, err
	}
	defer q.end()
	if keys.Empty() {
		return 0, 0, nil
	}
	q.frame.freeze(q.stripe)
	e := &estimator{query: q, keys: keys}
	if err := e.findDeleted(); err != nil {
		return 0, 0, err
	}
	for layer, m := range q.frame.memtables {
		if m != nil {
			e.addMemtable(layer, m)
		}
	}
	for i := range q.frame.view.Tree.Runs {
		run := &q.frame.view.Tree.Runs[i]
		first, end := run.Span(keys)
		for at := first; at < end; at++ {
			const samplesPerRun, leastPerTable = 512, 16
			if err := e.addTable(memtableLayers+i, run.Run[at], run.Files[at], max(samplesPerRun/(end-first), leastPerTable)); err != nil {
				return 0, 0, err
			}
		}
	}
	return max(e.liveKeys, 0), e.bytes, nil
}

func (e *estimator) findDeleted() (err error) {
	var deleted base.Ranges
	for _, m := range e.frame.memtables {
		if e.deleted = append(e.deleted, deleted); m != nil {
			deleted = base.Union(m.RangeDeletes().AppendClipped(slices.Clone(deleted), e.keys))
		}
	}
	for i := range e.frame.view.Tree.Runs {
		e.deleted = append(e.deleted, deleted)
		if deleted, err = e.frame.view.Tree.Runs[i].AppendRangeDeletes(slices.Clone(deleted), e.keys); err != nil {
			return err
		}
		deleted = base.Union(deleted)
	}
	return nil
}

func (e *estimator) hidden(layer int, key []byte) bool {
	_, hidden := e.deleted[layer].Find(key)
	return hidden
}

// mayHold asks a layer's filter about the query's key.
func (e *estimator) mayHold(layer int) (may bool) {
	if layer < memtableLayers {
		m := e.frame.memtables[layer]
		return m != nil && m.MayHold(e.Hash)
	}
	run := &e.frame.view.Tree.Runs[layer-memtableLayers]
	if at, ok := run.Find(e.Key); ok {
		_, may = run.Files[at].Weigh(&e.Query)
	}
	return may
}

// worth returns what a record counts for, if no range delete hides it.
func (e *estimator) worth(layer int, record *base.Record) (worth float64) {
	e.SetKey(record.Key)
	counts := record.Outcome(e.frame.now) == base.Live
	for newer := 0; newer < layer && !counts; newer++ {
		counts = e.mayHold(newer)
	}
	if counts {
		worth = 1
	}
	for older := layer + 1; older < len(e.deleted) && !e.hidden(older, e.Key); older++ {
		if e.mayHold(older) {
			return worth - 1
		}
	}
	return worth
}

func (e *estimator) addMemtable(layer int, m *memtable.Memtable) {
	const usualHeaderBytes = 3
	m.Sample(e.keys, func(record *base.Record, weight int) {
		e.bytes += float64(weight) * float64(usualHeaderBytes+len(record.Key)+record.ValueBytes())
		if !e.hidden(layer, record.Key) {
			e.liveKeys += float64(weight) * e.worth(layer, record)
		}
	})
}

// addTable looks at about so many samples.
func (e *estimator) addTable(layer int, t *compaction.Table, file *files.Table, samples int) error {
	keys := e.keys.Intersect(t.Bounds)
	in, err := e.measure(t, file, keys)
	e.bytes += in.Share*float64(t.FileBytes) + float64(in.ValueBytes)
	var gone sstable.Part // It still takes space.
	for _, deleted := range e.deleted[layer].Overlapping(keys) {
		if err == nil {
			gone, err = e.measure(t, file, deleted.Intersect(keys))
		}
		for kind, count := range gone.Counts {
			in.Counts[kind] -= count
		}
	}
	records := in.Counts[sstable.Lasting] + in.Counts[sstable.Expiring] + in.Counts[sstable.Tombstones]
	if err != nil || records < 1 {
		return err
	}
	var sampled, worth sstable.Counts
	// The oldest run's lasting values each count for one, so a store at rest needs no sample.
	if layer+1 < len(e.deleted) || records > in.Counts[sstable.Lasting] {
		err = file.Sample(keys, max(int(records/sstable.SampleEvery)/samples, 1), &e.Buffers, func(record *base.Record) {
			if !e.hidden(layer, record.Key) {
				sampled[sstable.KindIndex(record)]++
				worth[sstable.KindIndex(record)] += e.worth(layer, record)
			}
		})
	}
	for kind, mean := range usualWorth(t, e.frame.now) {
		if sampled[kind] > 0 {
			mean = worth[kind] / sampled[kind]
		}
		e.liveKeys += in.Counts[kind] * mean
	}
	return err
}

// measure returns what a table has in a part of its bounds.
func (e *estimator) measure(t *compaction.Table, file *files.Table, keys base.Range) (sstable.Part, error) {
	if t.Bytes == t.FileBytes { // Then the table's bounds are the file's, and cut no block.
		keys = openAt(keys, t.Bounds)
	}
	if len(keys.Start)+len(keys.End) == 0 {
		return sstable.Part{Counts: t.Props.Counts(), Share: 1, ValueBytes: t.Props.ValueBytes}, nil
	}
	return file.Estimate(keys, &e.Buffers)
}

// usualWorth is what each kind of record counts for in a whole table. It stands in where there is no sample.
func usualWorth(t *compaction.Table, now base.Time) sstable.Counts {
	added := 1 - overwriteShare(t)
	expired := float64(t.Props.ExpiredBytes(now)) / float64(max(t.Props.ExpiringBytes, 1))
	return sstable.Counts{sstable.Lasting: added, sstable.Expiring: added - expired, sstable.Tombstones: -1}
}

// openAt opens the bounds that part has in common with whole.
func openAt(part, whole base.Range) base.Range {
	if string(part.Start) == string(whole.Start) {
		part.Start = nil
	}
	if string(part.End) == string(whole.End) {
		part.End = nil
	}
	return part
}

// overwriteShare estimates what fraction of a table's values replace older ones, by taking all
// that the table hides to be of their size.
func overwriteShare(t *compaction.Table) float64 {
	p := &t.Props
	values := float64(p.Keys - p.Tombstones)
	if values == 0 || p.RangeDeletes > 0 { // What those hide would drown the rest.
		return 0
	}
	valueBytes := float64(t.Bytes)*float64(p.RawBytes-p.TombstoneBytes)/float64(p.RawBytes) + float64(t.Scale(p.ValueBytes))
	return min(max(float64(t.HiddenBytes)/max(valueBytes, 1)-float64(p.Tombstones)/values, 0), 1)
}
