package memtable

import (
	"slices"

	"github.com/siftkv/sift/internal/base/fence"
)

// shortcut is a copy of the B-tree's leaves that is several times quicker to search. A leaf
// that it finds is right unless its page has been replaced.
type shortcut struct {
	leaves []leaf
	groups []fence.List // of leaves' starts; each skips the prefix that its own share
	firsts fence.List   // of the groups
	misses int
}

const groupLeaves = 64

// noteMiss copies the leaves again, once the misses have cost more than that does. A tree of one
// node needs no shortcut.
func (s *shortcut) noteMiss(pages *pageTree) {
	if s.misses++; pages == nil || pages.Len() < 2*degree || s.misses <= pages.Len() {
		return
	}
	clear(s.leaves)
	s.leaves, s.groups, s.misses = s.leaves[:0], s.groups[:0], 0
	pages.Ascend(func(l leaf) bool {
		s.leaves = append(s.leaves, l)
		return true
	})
	var firsts, starts [][]byte
	for group := range slices.Chunk(s.leaves, groupLeaves) {
		starts = starts[:0]
		for _, l := range group {
			starts = append(starts, l.start)
		}
		firsts, s.groups = append(firsts, starts[0]), append(s.groups, fence.New(starts))
	}
	s.firsts = fence.New(firsts)
}

func (s *shortcut) leafOf(key []byte) leaf {
	if group := s.firsts.Rank(key) - 1; group >= 0 {
		return s.leaves[group*groupLeaves+s.groups[group].Rank(key)-1]
	}
	return leaf{}
}
