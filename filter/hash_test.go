package filter

import (
	"testing"

	"github.com/spaolacci/murmur3"
)

const stackKey = "a key of two blocks and a tail, on the stack"

// sumAtDepth hashes a key on the stack, under that many small frames.
//
//go:noinline
func sumAtDepth(depth int) Hash {
	if depth > 0 {
		return sumAtDepth(depth - 1)
	}
	var key [len(stackKey)]byte
	copy(key[:], stackKey)
	return Sum(key[:])
}

// At some depths the stack grows, and so moves, inside Sum. The race detector adds calls at which it can.
func TestSumIsRightWhileTheStackMoves(t *testing.T) {
	want := Hash(murmur3.Sum64([]byte(stackKey)))
	for range 5 {
		sums := make(chan Hash)
		const depths = 1000
		for depth := range depths {
			go func() { sums <- sumAtDepth(depth) }()
		}
		wrong := 0
		for range depths {
			if <-sums != want {
				wrong++
			}
		}
		if wrong > 0 {
			t.Fatalf("%d of %d hashes are wrong", wrong, depths)
		}
	}
}

// This also holds murmur3 to what sum128 declares: with nothing allocated, no heap object points to the key.
func TestSumLeavesAKeyOnTheStack(t *testing.T) {
	if n := testing.AllocsPerRun(100, func() { sumAtDepth(0) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
