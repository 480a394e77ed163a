package read

import (
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

// Step is what one memtable or run did for a point read.
type Step struct {
	base.Probe
	Run     int               // -1 for a memtable
	Table   *compaction.Table // whose bounds hold the key, if any does
	Outcome base.Outcome      // if it decided the key
	// ValueFile names the file that has the value, if that is live and large.
	ValueFile string
}

// Explain reads key as Get does, but counts nothing. It returns a step for every memtable
// and run, and how many of them the read reached.
func (r *Reader) Explain(key []byte) (steps []Step, reached int, err error) {
	q, err := r.begin(key)
	if err != nil {
		return nil, 0, err
	}
	defer q.end()
	tree := q.frame.view.Tree
	probes := make([]base.Probe, memtableLayers+len(tree.Runs))
	q.SetKey(key)
	q.probes, q.SkipBlockCache = probes, true
	decider, err := r.search(q, new(tally))
	q.probes, q.SkipBlockCache = nil, false
	if err != nil {
		return nil, 0, err
	}
	for i := range q.frame.stored() {
		steps = append(steps, Step{Probe: probes[activeLayer+i], Run: -1})
	}
	for i, run := range tree.Runs {
		step := Step{Probe: probes[memtableLayers+i], Run: i}
		if at, ok := run.Find(key); ok {
			step.Table = run.Run[at]
		}
		steps = append(steps, step)
	}
	if decider == noLayer {
		return steps, len(steps), nil
	}
	last := slices.IndexFunc(steps, func(s Step) bool { return s.Found })
	if steps[last].Outcome = q.outcome(); steps[last].Outcome == base.Live && q.Record.Large {
		steps[last].ValueFile = tree.Values.Name(q.Record.Handle().File)
	}
	return steps, last + 1, nil
}
