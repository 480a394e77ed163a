package read

import (
	"sync"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/sstable"
)

// query is the memory of one point read.
type query struct {
	sstable.Query
	stripe     base.Stripe
	frame      frame
	probes     []base.Probe // for Explain, one for each layer
	lastFound  bool         // the last key that tables were asked for
	prefetcher sstable.Prefetcher
}

var queries = sync.Pool{New: func() any { return &query{stripe: base.NextStripe()} }}

// begin pins a view for reads of the given keys.
func (r *Reader) begin(keys ...[]byte) (*query, error) {
	for _, key := range keys {
		if err := batch.CheckKey(key); err != nil {
			return nil, err
		}
	}
	q := queries.Get().(*query)
	return q, r.enter(&q.frame, q.stripe)
}

func (q *query) end() {
	q.frame.view.unpin(q.stripe)
	q.frame, q.Record = frame{}, base.Record{}
	q.Trim()
	queries.Put(q)
}

// Find passes key's live record to found and returns its error, or returns ErrNotFound.
func (r *Reader) Find(key []byte, found func(Found) error) error {
	q, err := r.begin(key)
	if err != nil {
		return err
	}
	q.SetKey(key)
	if err = r.find(q); err == nil && q.Record.Large && !q.frame.frozen && q.frame.view != r.views.Current() {
		q.frame.freeze(q.stripe) // The handle may lead to a log that the view lacks.
		err = r.find(q)
	}
	if err == nil {
		err = found(q.found())
	}
	q.end()
	return err
}

func (q *query) found() Found { return Found{&q.Record, q.frame.view.Tree.Values} }

// Get is Find for a caller that wants the value itself in the record, and copies what it keeps.
func (r *Reader) Get(key []byte, found func(*base.Record)) error {
	return r.Find(key, func(f Found) (err error) {
		if f.Large {
			*f.Record, err = f.fetch(nil)
		}
		if err == nil {
			found(f.Record)
		}
		return err
	})
}

// prefetchKeys is how many of GetMany's reads are in flight, from the disk or from memory.
const prefetchKeys = 32

// GetMany is Find for several keys in one view. It skips the keys that are absent.
func (r *Reader) GetMany(keys [][]byte, found func(i int, f Found) error) error {
	q, err := r.begin(keys...)
	if err != nil {
		return err
	}
	defer q.end()
	q.frame.freeze(q.stripe)
	for i, key := range keys {
		if i%prefetchKeys == 0 && len(keys) > 1 {
			prefetch(q, keys[i:min(i+prefetchKeys, len(keys))])
		}
		q.SetKey(key)
		if err = r.find(q); err == nil {
			err = found(i, q.found())
		}
		if err != nil && err != base.ErrNotFound { //nolint:errorlint // find returns it bare.
			return err
		}
	}
	return nil
}

func prefetch(q *query, keys [][]byte) {
	runs := q.frame.view.Tree.Runs
	for _, key := range keys {
		h := filter.Sum(key)
		for i := range runs {
			if at, ok := runs[i].Find(key); ok {
				q.prefetcher.Add(runs[i].Files[at].Reader, key, h)
			}
		}
	}
	q.prefetcher.Run(&q.Buffers)
}

// find leaves the key's live record in q, or returns ErrNotFound.
func (r *Reader) find(q *query) error {
	var t tally
	decider, err := r.search(q, &t)
	c := &r.views.counters[q.stripe]
	c.tablesPerRead[min(t.blocks, histogramSize-1)].Add(1)
	add(&c.blocksRead, max(t.blocks-(histogramSize-1), 0))
	add(&c.negatives, t.negatives)
	add(&c.truePositives, t.truePositives)
	add(&c.falsePositives, t.falsePositives)
	c.takeCacheCounts(&q.Buffers)
	if err != nil {
		return err
	}
	live := decider != noLayer && q.outcome() == base.Live
	if r.Txn != nil && decider != ownLayer {
		r.Txn.SawKey(q.Key)
		if live && q.Record.Kind == base.KindExpiring {
			r.Txn.SawExpiry(q.Record.Expires)
		}
	}
	if !live {
		return base.ErrNotFound
	}
	return nil
}

// outcome returns what the record that was found makes of its key.
func (q *query) outcome() base.Outcome {
	now := q.frame.now
	if !q.frame.frozen && q.Record.Kind == base.KindExpiring {
		now = q.frame.view.owner.Clock.Now()
	}
	return q.Record.Outcome(now)
}

// tally is one read's counts.
type tally struct{ negatives, truePositives, falsePositives, blocks int64 }

// search leaves the record that decides the key in q, and returns its layer or noLayer.
func (r *Reader) search(q *query, t *tally) (int, error) {
	for layer, m := range &q.frame.memtables {
		var probe base.Probe
		if m != nil {
			probe = m.Get(q.Key, q.Hash, &q.Record)
		} else if layer == overlayLayer && r.Overlay != nil {
			probe.Found = r.Overlay.Get(q.Key, &q.Record)
		}
		if q.probes != nil {
			q.probes[layer] = probe
		}
		if probe.Found {
			return layer, nil
		}
	}
	runs := q.frame.view.Tree.Runs
	for i := range runs {
		run := &runs[i]
		at, ok := run.Find(q.Key)
		if !ok {
			continue
		}
		file := run.Files[at]
		q.Likely = q.lastFound && i == len(runs)-1
		probe, err := file.Get(&q.Query)
		if err != nil {
			return noLayer, err
		}
		if probe.BlockRead {
			t.blocks++
		}
		held := probe.Found && q.Record.Kind != base.KindRangeDelete
		switch {
		case q.probes != nil:
			q.probes[memtableLayers+i] = probe
		case !probe.Filtered:
			if !held {
				file.Counters(q.stripe).Seeks.Add(1)
			}
		case !probe.Passed:
			t.negatives++
			file.Counters(q.stripe).Negatives.Add(1)
		case held:
			t.truePositives++
		default:
			t.falsePositives++
			file.Counters(q.stripe).FalsePositives.Add(1)
		}
		if probe.Found {
			q.lastFound = true
			return memtableLayers + i, nil
		}
	}
	q.lastFound = false
	return noLayer, nil
}
