package filter

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var kinds = map[string]Kind{"bloom": KindBloom, "ribbon": KindRibbon}

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// cases returns all of its arguments, or with -short the first few.
func cases[T any](few int, all ...T) []T {
	if testing.Short() {
		return all[:few]
	}
	return all
}

func randomHashes(rng *rand.Rand, n int) []Hash {
	hashes := make([]Hash, n)
	for i := range hashes {
		hashes[i] = Hash(rng.Uint64())
	}
	return hashes
}

// build returns a block and its size, having checked that it holds its hashes.
func build(t testing.TB, b *Builder, kind Kind, hashes []Hash, bitsPerKey float64) (Block, int) {
	t.Helper()
	data := b.Append(nil, kind, hashes, bitsPerKey)
	block, err := ParseBlock(data)
	if err != nil {
		t.Fatal(err)
	}
	for i, h := range hashes {
		if !block.MayContainHash(h) {
			t.Fatalf("kind %d at %v bits lost hash %d of %d", kind, bitsPerKey, i, len(hashes))
		}
	}
	return block, len(data)
}

// checkHits fails unless hits is within 3% and four standard deviations of what rate predicts.
func checkHits(t *testing.T, hits, trials int, rate float64) {
	t.Helper()
	want := rate * float64(trials)
	if math.Abs(float64(hits)-want) > 0.03*want+4*math.Sqrt(want) {
		t.Errorf("%d false positives in %d, want about %.0f", hits, trials, want)
	}
}

func TestBlocksHoldTheirHashesAtEverySize(t *testing.T) {
	rng := newRand()
	var b Builder
	for _, kind := range kinds {
		for _, n := range cases(10, 0, 1, 2, 50, 127, 128, 129, 189, 190, 1000, 4096, 20_000) {
			for _, bits := range []float64{math.NaN(), -1, 1, 1.5, 10, 33.3, 64, math.Inf(1)} {
				hashes := randomHashes(rng, n)
				build(t, &b, kind, hashes, bits)
				build(t, &b, kind, slices.Repeat(hashes[:n/4], 4), bits)
			}
		}
		build(t, &b, kind, make([]Hash, 5000), 10)
	}
}

func TestBlocksMeetTheirBudgetAndRate(t *testing.T) {
	const blocks = 40
	probesEach := 20_000
	if testing.Short() {
		probesEach = 2000
	}
	for name, kind := range kinds {
		for _, bits := range cases(1, 7.7, 1, 2.5, 5, 10, 13.2, 16) {
			t.Run(fmt.Sprint(name, "/", bits), func(t *testing.T) {
				rng := newRand()
				var b Builder
				keys, stored, hits := 0, 0, 0
				for range blocks {
					hashes := randomHashes(rng, 4000+rng.IntN(200))
					block, size := build(t, &b, kind, hashes, bits)
					keys, stored = keys+len(hashes), stored+8*size
					for range probesEach {
						if block.MayContainHash(Hash(rng.Uint64())) {
							hits++
						}
					}
				}
				if got := float64(stored) / float64(keys); math.Abs(got-bits) > 0.005 {
					t.Errorf("stored %.4f bits a key", got)
				}
				checkHits(t, hits, blocks*probesEach, Rate(kind, bits))
			})
		}
	}
}

func TestRatesAreNearTheirBounds(t *testing.T) {
	if rate := Rate(KindBloom, 10); rate > 0.0098 {
		t.Errorf("Bloom at 10 bits: rate %v", rate)
	}
	for bits := 4.0; bits <= 40; bits += 0.1 {
		if over := bits / -math.Log2(Rate(KindRibbon, bits)); over > 1.06 {
			t.Errorf("Ribbon at %.1f bits: %.3f times the information bound", bits, over)
		}
	}
}

func TestProbeTableAgreesWithTheModel(t *testing.T) {
	for bits := 1.0; bits < 1000; bits *= 1.07 {
		best := bloomRate(lineBits/bits, bestProbes(bits))
		for probes := 1; probes <= maxProbes; probes++ {
			if bloomRate(lineBits/bits, probes) < best*0.999 {
				t.Errorf("at %.2f bits, %d probes beat %d", bits, probes, bestProbes(bits))
			}
		}
	}
}

func TestTinyBlocksDoNotStarveTheNext(t *testing.T) {
	rng := newRand()
	var b Builder
	for range 1000 {
		build(t, &b, KindBloom, randomHashes(rng, 1), 10)
	}
	if _, size := build(t, &b, KindBloom, randomHashes(rng, 4096), 10); size < 5000 {
		t.Errorf("%d bytes for 4,096 keys at 10 bits", size)
	}
}

func TestAppendIgnoresWhatDstHeld(t *testing.T) {
	hashes := randomHashes(newRand(), 500)
	for _, kind := range kinds {
		dirty := slices.Repeat([]byte{0xff}, 4096)[:3]
		want := append([]byte{0xff, 0xff, 0xff}, new(Builder).Append(nil, kind, hashes, 10)...)
		if got := new(Builder).Append(dirty, kind, hashes, 10); !slices.Equal(got, want) {
			t.Errorf("kind %d depends on dst", kind)
		}
	}
}

func TestZeroBlockMayContainEverything(t *testing.T) {
	if !new(Block).MayContainHash(7) {
		t.Error("the zero Block denied a hash")
	}
}

func TestBlocksDoNotAllocate(t *testing.T) {
	hashes := randomHashes(newRand(), 4096)
	for name, kind := range kinds {
		var b Builder
		data := b.Append(make([]byte, 0, 8192), kind, hashes, 10)
		allocations := testing.AllocsPerRun(10, func() {
			data = b.Append(data[:0], kind, hashes, 10)
			block, _ := ParseBlock(data)
			var key [40]byte
			block.MayContainHash(Sum(key[:]))
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func FuzzParseBlock(f *testing.F) {
	for _, kind := range kinds {
		f.Add(new(Builder).Append(nil, kind, randomHashes(newRand(), 130), 5), uint64(1))
	}
	f.Add([]byte{0xfe, 0xff, 0xff, 0x01, 0, 2}, uint64(1))
	f.Fuzz(func(t *testing.T, data []byte, h uint64) {
		block, err := ParseBlock(data)
		if err != nil && !errors.Is(err, ErrCorrupt) {
			t.Fatal(err)
		}
		for range 64 {
			block.Prefetch(Hash(h))
			block.MayContainHash(Hash(h))
			h = remix(h)
		}
	})
}

func BenchmarkBlockBuild(b *testing.B) {
	hashes := randomHashes(newRand(), 1<<18)
	for name, kind := range kinds {
		b.Run(name, func(b *testing.B) {
			var builder Builder
			var data []byte
			for b.Loop() {
				for segment := range slices.Chunk(hashes, blockKeys) {
					data = builder.Append(data[:0], kind, segment, 10)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(len(hashes)), "ns/key")
		})
	}
}

func BenchmarkBlockProbe(b *testing.B) {
	hashes := randomHashes(newRand(), 1<<17)
	for name, kind := range kinds {
		block, _ := build(b, new(Builder), kind, hashes[:blockKeys], 10)
		for which, mask := range map[string]int{"present": blockKeys - 1, "absent": len(hashes) - 1} {
			b.Run(name+"/"+which, func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					block.MayContainHash(hashes[i&mask])
				}
			})
		}
	}
}

func BenchmarkSum(b *testing.B) {
	key := make([]byte, 16)
	for b.Loop() {
		Sum(key)
	}
}
