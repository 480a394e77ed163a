package read

import (
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/sstable"
)

// runSource is a merge.Source over a run. Its zero value is ready for reset.
type runSource struct {
	blocksRead, tablesSkipped int64 // complete after reset, until the cursor takes them

	run      *files.Run
	stripe   base.Stripe
	iter     sstable.Iter
	keys     base.Range
	backward bool
	table    int            // the next to enter
	reading  *files.Table   // nil between tables
	visited  []*files.Table // since Seek
}

// reset points the source at a run, or at nil to let go of the last one.
func (s *runSource) reset(run *files.Run, stripe base.Stripe) {
	s.leave()
	s.iter.Seek(nil, base.Range{}, false)
	s.iter.Trim()
	clear(s.visited[:cap(s.visited)])
	s.run, s.stripe, s.keys, s.visited = run, stripe, base.Range{}, s.visited[:0]
}

// NewMergeSource returns a source for background work, which leaves the cache and the
// files' counters alone.
func NewMergeSource(run *files.Run) merge.Source {
	s := &runSource{run: run}
	s.iter.Uncached = true
	return s
}

// Seek implements merge.Source.
func (s *runSource) Seek(keys base.Range, backward bool) {
	s.leave()
	s.keys, s.backward, s.visited = keys, backward, s.visited[:0]
	switch {
	case !backward:
		s.table = s.run.Rank(keys.Start)
	case len(keys.End) > 0:
		s.table = s.run.Rank(keys.End)
	default:
		s.table = len(s.run.Run) - 1
	}
}

// Next implements merge.Source.
func (s *runSource) Next() ([]base.Record, error) {
	for {
		if s.reading != nil {
			if records, err := s.iter.Next(); len(records) > 0 || err != nil {
				return records, err
			}
			s.leave()
		}
		if more, err := s.enter(); !more || err != nil {
			return nil, err
		}
	}
}

// enter moves to the next table, and starts reading it if it may have keys in range.
func (s *runSource) enter() (more bool, err error) {
	if s.table < 0 || s.table >= len(s.run.Run) {
		return false, nil
	}
	t, file := s.run.Run[s.table], s.run.Files[s.table]
	if s.backward {
		s.table--
		more = t.Bounds.EndsAfter(s.keys.Start)
	} else {
		s.table++
		more = s.keys.EndsAfter(t.Bounds.Start)
	}
	keys := s.keys.Intersect(t.Bounds)
	if keys.Empty() {
		return more, nil
	}
	if t.Props.Format.PrefixBytes > 0 {
		if mayHold, err := file.MayHoldRange(keys, &s.iter.Buffers); !mayHold || err != nil {
			s.tablesSkipped++
			return true, err
		}
	}
	s.reading = file
	if len(s.visited) > 0 {
		s.iter.Continue(file.Reader, keys)
	} else {
		s.iter.Seek(file.Reader, keys, s.backward)
	}
	s.visited = append(s.visited, file)
	return true, nil
}

func (s *runSource) leave() {
	if s.reading != nil && !s.iter.Uncached {
		counters := s.reading.Counters(s.stripe)
		counters.Seeks.Add(1)
		counters.BlocksScanned.Add(s.iter.BlocksRead)
		s.blocksRead += s.iter.BlocksRead
	}
	s.reading, s.iter.BlocksRead = nil, 0
}

// chargeSkips shares dead records that the walk has passed between the tables that it has read.
func (s *runSource) chargeSkips(n int64) {
	for _, table := range s.visited {
		add(&table.Counters(s.stripe).Skipped, n/int64(len(s.visited)))
	}
}

// HasRangeDeletes implements merge.Source.
func (s *runSource) HasRangeDeletes() bool { return s.run.HasRangeDeletes }

// Deleted implements merge.Source.
func (s *runSource) Deleted(key []byte) (base.Range, bool, error) {
	i, ok := s.run.Find(key)
	if !ok {
		return gapAt(s.run, i, key), false, nil
	}
	t := s.run.Run[i]
	if t.Props.RangeDeletes == 0 {
		return t.Bounds, false, nil
	}
	deletes, err := s.run.Files[i].RangeDeletes()
	span, deleted := deletes.Find(key)
	return span.Intersect(t.Bounds), deleted, err
}

// gapAt returns the range between tables that holds key, for which Find returned i and false.
func gapAt(r *files.Run, i int, key []byte) base.Range {
	if r.Run[i].Bounds.EndsAfter(key) {
		return base.Range{End: r.Run[i].Bounds.Start}
	}
	gap := base.Range{Start: r.Run[i].Bounds.End}
	if i+1 < len(r.Run) {
		gap.End = r.Run[i+1].Bounds.Start
	}
	return gap
}
