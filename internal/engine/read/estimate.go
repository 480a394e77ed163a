package read

import (
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/sstable"
)

// layer is what one memtable or run has in a range.
type layer struct {
	live   float64 // values
	hiding float64 // records that take the place of an older layer's
	bytes  float64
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
	q.freeze(r.views)
	var layers []layer
	var deleted base.Ranges // by the layers so far
	for i, m := range q.frame.memtables {
		if m != nil {
			all := base.Union(m.RangeDeletes().AppendClipped(slices.Clone(deleted), keys))
			l, _ := outside(keys, deleted, func(part base.Range) (layer, error) { return q.estimateMemtable(i, m, part, all), nil })
			layers, deleted = append(layers, l), all
		}
	}
	for i := range q.frame.view.Tree.Runs {
		run := &q.frame.view.Tree.Runs[i]
		l, err := outside(keys, deleted, func(part base.Range) (layer, error) { return q.estimateRun(run, part) })
		if err == nil {
			deleted, err = run.AppendRangeDeletes(deleted, keys)
		}
		if err != nil {
			return 0, 0, err
		}
		layers, deleted = append(layers, l), base.Union(deleted)
	}
	for _, l := range slices.Backward(layers) {
		liveKeys, bytes = max(liveKeys-l.hiding, 0)+max(l.live, 0), bytes+l.bytes
	}
	return liveKeys, bytes, nil
}

// outside estimates a layer, less the keys that newer range deletes hide. Those still take space.
func outside(keys base.Range, deleted base.Ranges, estimate func(base.Range) (layer, error)) (layer, error) {
	l, err := estimate(keys)
	for i := 0; i < len(deleted) && err == nil; i++ {
		var gone layer
		gone, err = estimate(deleted[i])
		l.live, l.hiding = l.live-gone.live, max(l.hiding-gone.hiding, 0)
	}
	return l, err
}

// estimateMemtable takes the frame's i'th memtable, and the ranges in which nothing older is live.
func (q *query) estimateMemtable(i int, m *memtable.Memtable, keys base.Range, deleted base.Ranges) (l layer) {
	const usualHeaderBytes = 3
	m.Sample(keys, func(record *base.Record, weight int) {
		l.bytes += float64(weight) * float64(usualHeaderBytes+len(record.Key)+record.ValueBytes())
		if record.Outcome(q.frame.now) == base.Live {
			l.live += float64(weight)
		}
		if _, gone := deleted.Find(record.Key); !gone && q.mayBeOlder(i, record.Key) {
			l.hiding += float64(weight)
		}
	})
	return l
}

// mayBeOlder asks the filters of all that is older than the frame's i'th memtable about key.
func (q *query) mayBeOlder(i int, key []byte) bool {
	q.SetKey(key)
	for _, m := range q.frame.memtables[i+1:] {
		if m != nil && m.MayHold(q.Hash) {
			return true
		}
	}
	for i := range q.frame.view.Tree.Runs {
		run := &q.frame.view.Tree.Runs[i]
		if at, ok := run.Find(key); ok {
			if _, mayHold := run.Files[at].Weigh(&q.Query); mayHold {
				return true
			}
		}
	}
	return false
}

func (q *query) estimateRun(run *files.Run, keys base.Range) (l layer, err error) {
	for i, end := run.Span(keys); i < end; i++ {
		t, part := run.Run[i], keys.Intersect(run.Run[i].Bounds)
		if t.Bytes == t.FileBytes { // Then the table's bounds are the file's, and cut no block.
			part = openAt(part, t.Bounds)
		}
		in := sstable.Part{Counts: t.Props.Counts(), Share: 1, ValueBytes: t.Props.ValueBytes}
		if len(part.Start)+len(part.End) > 0 {
			if in, err = run.Files[i].Estimate(part, &q.Buffers); err != nil {
				return l, err
			}
		}
		counts := in.Counts
		expired := float64(t.Props.ExpiredBytes(q.frame.now)) / float64(max(t.Props.ExpiringBytes, 1))
		l.live += counts[sstable.Lasting] + counts[sstable.Expiring]*(1-expired)
		l.hiding += counts[sstable.Tombstones] + (counts[sstable.Lasting]+counts[sstable.Expiring])*overwriteShare(t)
		l.bytes += in.Share*float64(t.FileBytes) + float64(in.ValueBytes)
	}
	return l, nil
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
