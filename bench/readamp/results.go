package main

import (
	"cmp"
	"slices"
)

// cost is the mean work of a lookup. Only sift's file system can be wrapped, and
// device bytes are counted only once a store has settled.
type cost struct {
	Probes      float64 // of tables' filters
	Blocks      float64 // read, by the store's own count
	FileReads   float64 `json:",omitempty"`
	FileBytes   float64 `json:",omitempty"`
	DeviceBytes float64 `json:",omitempty"` // with filters and indexes in memory, and no data
}

// state is a store at one time, or the mean of several.
type state struct {
	StoredBits      float64
	Absent, Present cost
	Runs            float64 `json:",omitempty"` // sift's
	// Theory is the blocks that an absent key should cost sift, given its filters' sizes.
	Theory float64 `json:",omitempty"`
}

// wasted returns the blocks read for 1,000 absent keys.
func (s state) wasted() float64 { return 1000 * s.Absent.Blocks }

type result struct {
	Setup            setup
	Loading, Settled state         // Loading is the mean of the second half of Pauses
	Pauses           [pauses]state // at even steps through the load
}

type results []result

// of returns the results that there are for some setups, in their order.
func (all results) of(setups ...setup) (found results) {
	for _, s := range setups {
		if i := slices.IndexFunc(all, func(r result) bool { return r.Setup == s }); i >= 0 {
			found = append(found, all[i])
		}
	}
	return found
}

func (all results) where(keep func(setup) bool) results {
	return slices.DeleteFunc(slices.Clone(all), func(r result) bool { return !keep(r.Setup) })
}

// groupedBy returns the results that share each label, in the order of their first appearance.
func (all results) groupedBy(label func(setup) string) (groups []results) {
	for _, r := range all {
		i := slices.IndexFunc(groups, func(g results) bool { return label(g[0].Setup) == label(r.Setup) })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], r)
	}
	return groups
}

// rivals returns, in one phase, the first of sift's results and the peer's that wastes least.
func (all results) rivals(phase func(result) state) (own, best result, ok bool) {
	ours, peers := all.where(setup.isSift), all.where(func(s setup) bool { return !s.isSift() })
	if len(ours) == 0 || len(peers) == 0 {
		return own, best, false
	}
	return ours[0], slices.MinFunc(peers, func(a, b result) int { return cmp.Compare(phase(a).wasted(), phase(b).wasted()) }), true
}

// The phases of a trial.

func loading(r result) state { return r.Loading }
func settled(r result) state { return r.Settled }

func worstPause(r result) (worst state) {
	for _, s := range r.Pauses {
		if s.wasted() >= worst.wasted() {
			worst = s
		}
	}
	return worst
}
