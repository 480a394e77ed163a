package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
)

// setup is a store to load and measure.
type setup struct {
	Engine        string
	Keys          int
	MemtableBytes int64
	Bits          float64 // the budget; 0 is no filter
	Ribbon        bool    `json:",omitempty"`
	Even          bool    `json:",omitempty"` // sift does not split its budget
	Strategy      string  `json:",omitempty"` // sift's, if not the default
	Paced         bool    `json:",omitempty"` // the writer lets merges catch up after each memtable
	Sequential    bool    `json:",omitempty"`
	Compacted     bool    `json:",omitempty"` // to one run, after the load
}

// family names a setup, apart from its size and its budget.
func (s setup) family() string {
	name := s.Engine + " " + s.filter()
	for _, trait := range []struct {
		has  bool
		name string
	}{{s.Strategy != "", s.Strategy}, {s.Even, "even"}, {s.Paced, "paced"}, {s.Sequential, "in order"}, {s.Compacted, "one run"}} {
		if trait.has {
			name += ", " + trait.name
		}
	}
	return name
}

func (s setup) filter() string {
	switch {
	case s.Bits == 0:
		return "no filter"
	case s.Ribbon:
		return "Ribbon"
	}
	return "Bloom"
}

func (s setup) strategy() string {
	if !s.isSift() {
		return s.Engine
	}
	return cmp.Or(s.Strategy, "adaptive")
}

func (s setup) isSift() bool  { return s.Engine == engine.Sift }
func (s setup) isSplit() bool { return s.isSift() && !s.Even }

func bitsLabel(s setup) string { return fmt.Sprint(s.Bits) }
func keysLabel(s setup) string { return roundCount(float64(s.Keys)) }

// roundCount is report.Count without the zeros of "5.00M".
func roundCount(x float64) string {
	return strings.NewReplacer(".00", "", ".0k", "k", ".0M", "M").Replace(report.Count(x))
}
