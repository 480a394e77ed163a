package manifest

import (
	"cmp"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// minEarlier is how many earlier lineages a store remembers, besides those that its history needs.
const minEarlier = 64

// lineageOf returns the index in Earlier of the lineage that made a commit, or the length of
// Earlier for the current one.
func (s *Summary) lineageOf(commit base.Commit) int {
	i, _ := slices.BinarySearchFunc(s.Earlier, commit, func(end base.Position, c base.Commit) int { return cmp.Compare(end.Commit, c) })
	return i
}

// At returns the position of one of the store's commits.
func (s *Summary) At(commit base.Commit) base.Position {
	if commit == 0 {
		return base.Position{}
	}
	if i := s.lineageOf(commit); i < len(s.Earlier) {
		return base.Position{Lineage: s.Earlier[i].Lineage, Commit: commit}
	}
	return base.Position{Lineage: s.Lineage, Commit: commit}
}

// Holds reports whether p is known to be in the store's past, provided that the store has come as
// far as p's number.
func (s *Summary) Holds(p base.Position) bool { return s.At(p.Commit) == p }

// Fork ends the current lineage at the store's last commit, and starts another.
func (s *State) Fork(last base.Commit) {
	if last > 0 && s.lineageOf(last) == len(s.Earlier) { // One that made no commit leaves no trace.
		s.Earlier = append(slices.Clip(s.Earlier), s.At(last))
	}
	start := s.Flushed
	if len(s.History) > 0 {
		start = s.History[0].First - 1
	}
	s.Earlier = s.Earlier[min(s.lineageOf(start), max(len(s.Earlier)-minEarlier, 0)):]
	s.Lineage, s.Store = base.NewIdentity(), cmp.Or(s.Store, base.NewIdentity())
}
