package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/siftkv/sift/bench/internal/report"
)

// A lesson is a sweep's results, told for a newcomer.
type lesson struct {
	findings []string // sentences, each worked out from the results
	header   []string
	rows     [][]string
	caption  string // how to read the table
}

func (l *lesson) find(format string, figures ...any) {
	l.findings = append(l.findings, fmt.Sprintf(format, figures...))
}

func bits(s state) string  { return fmt.Sprintf("%.1f", s.StoredBits) }
func waste(s state) string { return figure(s.wasted()) }

// figure formats a number, with a comma after its thousands.
func figure(x float64) string {
	if n := int(math.Round(x)); n >= 1000 && n < 1e6 {
		return fmt.Sprintf("%d,%03d", n/1000, n%1000)
	}
	return report.Number(x)
}

// versus says how the reads wasted in one state compare with those in another.
func versus(s, other state) string {
	const chance = 1.2 // a ratio that counting few reads can give by itself
	switch a, b := s.wasted(), other.wasted(); {
	case a <= chance*b && b <= chance*a:
		return "about as many"
	case a == 0:
		return "fewer"
	case b == 0:
		return "more"
	case a < b:
		return times(b/a) + " fewer"
	default:
		return times(a/b) + " as many"
	}
}

func times(ratio float64) string {
	if ratio < 10 {
		return fmt.Sprintf("%.1f times", ratio)
	}
	return figure(ratio) + " times"
}

func explainFilter(found results) lesson {
	l := lesson{
		header:  []string{"Store", "Runs", "Bits a key", "Wasted reads", "Reads, stored keys"},
		caption: "Reads are for 1,000 lookups. A stored key needs one, unless it is still in memory.",
	}
	for _, phase := range []struct {
		name string
		of   func(result) state
	}{{"settled", settled}, {"loading", loading}} {
		for _, r := range found {
			s := phase.of(r)
			l.rows = append(l.rows, []string{
				phase.name + ", " + r.Setup.filter(), fmt.Sprintf("%.1f", s.Runs), bits(s), waste(s), figure(1000 * s.Present.Blocks),
			})
		}
	}
	if len(found) == 2 {
		none, bloom := found[0], found[1]
		l.find("Looking up 1,000 keys that are not in the store took %s reads with no filter, and %s with a Bloom filter: %s.",
			waste(none.Settled), waste(bloom.Settled), versus(bloom.Settled, none.Settled))
		l.find("While the store was loading, they took %s and %s: %s.",
			waste(none.Loading), waste(bloom.Loading), versus(bloom.Loading, none.Loading))
	}
	return l
}

func explainLoad(found results) lesson {
	l := lesson{
		header: []string{"Loaded"},
		caption: fmt.Sprintf("Wasted reads, with the bits a key in use in brackets. Each heading has the bits that the engine was "+
			"given for its Bloom filters. The load pauses %d times for lookups, and every second pause is shown.", pauses),
	}
	if slices.ContainsFunc(found, func(r result) bool { return r.Pauses == [pauses]state{} }) {
		l.caption = "The saved results do not have the load's pauses. Run this sweep without them."
		return l
	}
	for _, r := range found {
		l.header = append(l.header, r.Setup.Engine+" "+bitsLabel(r.Setup))
	}
	row := func(name string, phase func(result) state) {
		cells := []string{name}
		for _, r := range found {
			cells = append(cells, fmt.Sprintf("%s (%s)", waste(phase(r)), bits(phase(r))))
		}
		l.rows = append(l.rows, cells)
	}
	for i := 1; i < pauses; i += 2 {
		row(fmt.Sprintf("%g%%", percentLoaded(i)), func(r result) state { return r.Pauses[i] })
	}
	row("worst", worstPause)
	row("settled", settled)

	for _, own := range found.where(setup.isSift) {
		l.find("At its worst pause sift wasted %s reads. It used %s bits a key while loading, and %s once settled.",
			waste(worstPause(own)), bits(own.Loading), bits(own.Settled))
	}
	for _, given := range found.groupedBy(bitsLabel) {
		if own, best, ok := slices.Concat(found.where(setup.isSift), given).rivals(worstPause); ok {
			l.find("Given %g bits, the best peer (%s) wasted %s at its worst. sift wasted %s.",
				best.Setup.Bits, best.Setup.Engine, waste(worstPause(best)), versus(worstPause(own), worstPause(best)))
		}
	}
	return l
}

func percentLoaded(pause int) float64 { return 100 * float64(pause+1) / pauses }

func explainEngines(found results) lesson {
	l := lesson{
		header: []string{"Store", "Bits a key", "Filters asked", "Wrong", "Wasted reads"},
		caption: "A lookup asks one filter in each run, and wastes a read whenever one is wrong. " +
			"So an engine wastes less by having fewer runs, or better filters.",
	}
	for _, r := range found {
		s, wrong := r.Settled, ""
		if s.Absent.Probes > 0 {
			wrong = fmt.Sprintf("%.2f%%", 100*s.Absent.Blocks/s.Absent.Probes)
		}
		l.rows = append(l.rows, []string{r.Setup.family(), bits(s), fmt.Sprintf("%.1f", s.Absent.Probes), wrong, waste(s)})
	}
	for _, kind := range found.groupedBy(setup.filter) {
		r := kind[0]
		if own, best, ok := kind.rivals(settled); ok {
			l.find("With %s filters, the best peer (%s) wasted %s reads. sift wasted %s, which is %s.",
				r.Setup.filter(), best.Setup.Engine, waste(best.Settled), waste(own.Settled), versus(own.Settled, best.Settled))
		} else {
			l.find("With %s filters, %s wasted %s reads.", r.Setup.filter(), r.Setup.Engine, waste(r.Settled))
		}
	}
	return l
}

// grid has a column for each family, and a row for each value of what a sweep varies.
func grid(found results, varied string, label func(setup) string) lesson {
	l := lesson{header: []string{varied}, caption: "Wasted reads in settled stores."}
	for _, family := range found.groupedBy(setup.family) {
		l.header = append(l.header, family[0].Setup.family())
	}
	for _, group := range found.groupedBy(label) {
		cells := make([]string, len(l.header))
		cells[0] = label(group[0].Setup)
		for _, r := range group {
			cells[slices.Index(l.header, r.Setup.family())] = waste(r.Settled)
		}
		l.rows = append(l.rows, cells)
	}
	return l
}

func explainBits(found results) lesson {
	l := grid(found, "Bits", bitsLabel)
	for _, family := range found.where(setup.isSift).groupedBy(setup.family) {
		first, last := family[0].Settled, family[len(family)-1].Settled
		if last.wasted() > 0 && last.wasted() < first.wasted() {
			l.find("With %s filters, sift's wasted reads halved for every %.1f more bits a key.",
				family[0].Setup.filter(), (last.StoredBits-first.StoredBits)/math.Log2(first.wasted()/last.wasted()))
		}
	}
	return l
}

func explainSize(found results) lesson {
	l := grid(found, "Keys", keysLabel)
	for _, family := range found.where(func(s setup) bool { return !s.Ribbon }).groupedBy(setup.family) {
		first, last := family[0], family[len(family)-1]
		l.find("%s wasted %s reads at %s keys, and %s at %s.",
			first.Setup.family(), waste(first.Settled), keysLabel(first.Setup), waste(last.Settled), keysLabel(last.Setup))
	}
	return l
}

func explainSplit(found results) lesson {
	l := lesson{
		header: []string{"Strategy or peer", "Bits", "Bits a key", "Filters asked", "Wasted reads"},
		caption: "Bloom filters, during a load that merges keep up with. Even bits are the same in every run. " +
			"Split bits, which sift uses, favour the newer and smaller runs.",
	}
	for _, group := range found.groupedBy(setup.strategy) {
		for _, r := range group {
			shared, s := "even", r.Loading
			if r.Setup.isSplit() {
				shared = "split"
			}
			l.rows = append(l.rows, []string{r.Setup.strategy(), shared, bits(s), fmt.Sprintf("%.1f", s.Absent.Probes), waste(s)})
		}
		if len(group) == 2 {
			split, even := group[0].Loading, group[1].Loading
			l.find("Under %s merging, even bits wasted %s reads and split bits %s: %s.",
				group[0].Setup.strategy(), waste(even), waste(split), versus(split, even))
		}
	}
	return l
}
