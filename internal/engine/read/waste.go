package read

import (
	"cmp"
	"slices"
	"sync"

	"github.com/siftkv/sift/internal/base"
)

const (
	// A walk is reported when it skips this many records, and more than twice what it yields.
	minReportedSkips = 8
	maxSpans         = 32
)

// Waste remembers the key ranges in which cursors have mostly skipped dead records, as at
// the head of a queue, so that just those ranges can be merged.
type Waste struct {
	// Reported has a value after a report.
	Reported chan struct{}

	mu    sync.Mutex
	spans []span
}

type span struct {
	keys    base.Range
	skipped int64 // by all walks
	longest int64 // by one, which estimates how many dead records there are
}

func (w *Waste) report(keys base.Range, skipped int64) {
	if !w.mu.TryLock() {
		return // The next walk will report the same.
	}
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.spans, func(s span) bool { return s.keys.Overlaps(keys) })
	if i < 0 {
		if len(w.spans) == maxSpans {
			least := slices.MinFunc(w.spans, func(a, b span) int { return cmp.Compare(a.skipped, b.skipped) })
			w.spans = slices.DeleteFunc(w.spans, func(s span) bool { return s.skipped == least.skipped })
		}
		i, w.spans = len(w.spans), append(w.spans, span{keys: keys.Clone()})
	}
	s := &w.spans[i]
	if !s.keys.Covers(keys) {
		s.keys = s.keys.Hull(keys.Clone())
	}
	s.longest = max(s.longest, skipped)
	// Only now and then, so that a busy reader does not keep waking the listener.
	const wakeEvery = 1 << 14
	if s.skipped += skipped; s.skipped%wakeEvery < skipped {
		select {
		case w.Reported <- struct{}{}:
		default:
		}
	}
}

// Take returns and forgets a range in which skipping has cost more than a merge would.
// overhead is a merge's fixed cost, counted in skipped records.
func (w *Waste) Take(overhead int64) (base.Range, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, s := range w.spans {
		if s.skipped >= overhead+2*s.longest {
			w.spans = slices.Delete(w.spans, i, i+1)
			return s.keys, true
		}
	}
	return base.Range{}, false
}
