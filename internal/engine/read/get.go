package read

import (
	"sync"

	"github.com/siftkv/sift/compaction"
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
	trace      *[]Step
	outcome    base.Outcome
	lastFound  bool // the last key that tables were asked for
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
	return q, r.pin(&q.frame, q.stripe)
}

func (q *query) end() {
	q.frame.view.unpin(q.stripe)
	q.frame, q.Record = frame{}, base.Record{}
	q.Trim()
	queries.Put(q)
}

// Step is what one memtable or run did for a point read.
type Step struct {
	base.Probe
	Run     int               // -1 for a memtable
	Table   *compaction.Table // whose bounds hold the key, if any does
	Outcome base.Outcome      // if it decided the key
	// ValueFile names the file that has the value, if that is live and large.
	ValueFile string
}

// Find passes key's live record to found and returns its error, or returns ErrNotFound.
func (r *Reader) Find(key []byte, found func(Found) error) error {
	q, err := r.begin(key)
	if err != nil {
		return err
	}
	q.SetKey(key)
	if err = r.find(q); err == nil && q.Record.Large && !q.frame.frozen && q.frame.view != r.views.Current() {
		q.freeze(r.views) // The handle may lead to a log that the view lacks.
		err = r.find(q)
	}
	if err == nil {
		err = found(q.found())
	}
	q.end()
	return err
}

func (q *query) freeze(vs *Views) { q.frame.freeze(vs, q.stripe) }
func (q *query) found() Found     { return Found{&q.Record, q.frame.view.Tree.Values} }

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
	q.freeze(r.views)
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

// Explain reads key as Get does, but counts nothing. It returns a step for every memtable
// and run, and how many of them the read reached.
func (r *Reader) Explain(key []byte) (steps []Step, reached int, err error) {
	q, err := r.begin(key)
	if err != nil {
		return nil, 0, err
	}
	f := &q.frame
	defer q.end()
	q.SetKey(key)
	q.trace, q.SkipBlockCache = &steps, true
	err = r.find(q)
	q.trace, q.SkipBlockCache = nil, false
	if err != nil && err != base.ErrNotFound { //nolint:errorlint // find returns it bare.
		return nil, 0, err
	}
	reached = len(steps)
	if steps[reached-1].Outcome = q.outcome; err == nil && q.Record.Large {
		steps[reached-1].ValueFile = f.view.Tree.Values.Name(q.Record.Handle().File)
	}
	for len(steps) < len(f.view.Memtables) {
		steps = append(steps, Step{Run: -1})
	}
	for i := len(steps) - len(f.view.Memtables); i < len(f.view.Tree.Runs); i++ {
		step, run := Step{Run: i}, &f.view.Tree.Runs[i]
		if at, ok := run.Find(key); ok {
			step.Table = run.Run[at]
		}
		steps = append(steps, step)
	}
	return steps, reached, nil
}

// tally is one read's counts.
type tally struct{ negatives, truePositives, falsePositives, blocks int64 }

// find leaves the key's live record in q, or returns ErrNotFound.
func (r *Reader) find(q *query) error {
	f := &q.frame
	var t tally
	var err error
	found, own := false, false
	for i, m := range &f.memtables {
		if i == 1 && r.Overlay != nil {
			if found = r.Overlay.Get(q.Key, &q.Record); found {
				break
			}
		}
		if m == nil {
			continue
		}
		probe := m.Get(q.Key, q.Hash, &q.Record)
		if q.trace != nil {
			*q.trace = append(*q.trace, Step{Probe: probe, Run: -1})
		}
		if found, own = probe.Found, probe.Found && i == 0; found {
			break
		}
	}
	if !found {
		found, err = findInTables(q, &t)
		q.lastFound = found
	}
	if q.trace == nil {
		c := &r.views.counters[q.stripe]
		c.tablesPerRead[min(t.blocks, histogramSize-1)].Add(1)
		add(&c.blocksRead, max(t.blocks-(histogramSize-1), 0))
		add(&c.negatives, t.negatives)
		add(&c.truePositives, t.truePositives)
		add(&c.falsePositives, t.falsePositives)
		c.takeCacheCounts(&q.Buffers)
	}
	if err != nil {
		return err
	}
	now := f.now
	if found && !f.frozen && q.Record.Kind == base.KindExpiring {
		now = r.views.Clock.Now()
	}
	if q.outcome = 0; found {
		q.outcome = q.Record.Outcome(now)
	}
	live := q.outcome == base.Live
	if r.Txn != nil && !own {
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

func findInTables(q *query, t *tally) (bool, error) {
	runs := q.frame.view.Tree.Runs
	for i := range runs {
		run := &runs[i]
		at, ok := run.Find(q.Key)
		if !ok {
			if q.trace != nil {
				*q.trace = append(*q.trace, Step{Run: i})
			}
			continue
		}
		file := run.Files[at]
		q.Likely = q.lastFound && i == len(runs)-1
		probe, err := file.Get(&q.Query)
		if err != nil {
			return false, err
		}
		if probe.BlockRead {
			t.blocks++
		}
		held := probe.Found && q.Record.Kind != base.KindRangeDelete
		switch {
		case q.trace != nil:
			*q.trace = append(*q.trace, Step{Probe: probe, Run: i, Table: run.Run[at]})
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
			return true, nil
		}
	}
	return false, nil
}
