package sstable

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/golang/snappy"
)

func TestBlocksGrowOnlyWhereTheyCompressBetter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alike := func() []byte {
		return fmt.Appendf(nil, `{"customer":%d,"status":"awaiting payment","delivery":{"method":"by courier","window":"evening","signature":true},"currency":"EUR","total":%d}`,
			random.Uint32(), random.Uint32())
	}
	selfSimilar := func() []byte {
		noise := make([]byte, 40)
		for i := range noise {
			noise[i] = byte(random.Uint32())
		}
		return append(noise, noise...)
	}
	var sizer blockSizer
	for _, phase := range []struct {
		record func() []byte
		want   int
	}{{alike, largeBlockBytes}, {selfSimilar, smallBlockBytes}, {alike, largeBlockBytes}} {
		wrong := 0
		for i := range 40 * trialEvery {
			var block []byte
			for len(block) < sizer.target() {
				block = append(block, phase.record()...)
			}
			if i >= 20*trialEvery && sizer.target() != phase.want {
				wrong++
			}
			sizer.note(block, len(snappy.Encode(nil, block)))
		}
		if wrong > 20 { // the trials
			t.Errorf("%d blocks were not of %d bytes", wrong, phase.want)
		}
	}
}
