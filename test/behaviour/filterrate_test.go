package behaviour

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
)

func TestFiltersHoldTheRateThroughALoadAndGiveTheirBitsBack(t *testing.T) {
	const flushes, perFlush, n = 30, 2000, 30 * 2000
	for name, rest := range map[string]func(*store){"asked": (*store).waitIdle, "unasked": func(*store) { time.Sleep(time.Minute) }} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s, order := open(t, sift.Options{InMemory: true}), shuffled(n)
				for flush := range flushes {
					s.fill(order[flush*perFlush:][:perFlush], 24)
					s.flush()
					synctest.Wait()
					if bits := s.Stats().Filter.BitsPerKey; bits > 20 {
						t.Fatalf("%.2f bits a key after %d flushes", bits, flush+1)
					}
				}
				runs := len(s.Stats().Runs)
				if blocks := s.blocksReadBy(func() { s.missAll(n / 3) }); runs != flushes || blocks > n/3/50 {
					t.Errorf("%d absent keys read %d blocks of %d runs", n/3, blocks, runs)
				}
				// The second time, too little is new for a merge of the whole store.
				for range 2 {
					rest(s)
					if bits := s.Stats().Filter.BitsPerKey; bits > 10.3 {
						t.Errorf("%.2f bits a key at rest", bits)
					}
					s.fill(order[:n/20], 24)
					s.flush()
				}
			})
		})
	}
}

func TestLargeValuesTakeNoMoreFilterBitsThanSmallOnes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const flushes, perFlush, n = 4, 500, 4 * 500
		s, order := open(t, sift.Options{InMemory: true}), shuffled(n)
		for flush := range flushes {
			s.fill(order[flush*perFlush:][:perFlush], 4*kib)
			s.flush()
		}
		s.waitIdle()
		if f := s.Stats().Filter; f.BitsPerKey > 10.3 || float64(8*f.Bytes)/n > 10.3 {
			t.Errorf("%d keys in %d runs have %+v", n, len(s.Stats().Runs), f)
		}
	})
}
