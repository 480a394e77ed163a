package filter

import (
	"bytes"
	"testing"
)

func TestVectorLinesMatchPortable(t *testing.T) {
	rng := newRand()
	for probes := 1; probes <= maxProbes; probes++ {
		for _, lineCount := range []int{1, 3, 64} {
			// Full enough that many lookups turn on their last probe. The offset leaves lines unaligned.
			hashes := append(randomHashes(rng, lineCount*(400/probes+50)), 0, ^Hash(0))
			got, want := make([]byte, lineCount*lineBytes+1)[1:], make([]byte, lineCount*lineBytes)
			addAll(got, hashes, probes)
			addAllPortable(want, hashes, probes)
			if !bytes.Equal(got, want) {
				t.Fatalf("%d probes, %d lines: different bits set", probes, lineCount)
			}

			hashes = append(hashes, randomHashes(rng, 2000)...)
			found, foundPortable := make([]bool, len(hashes)), make([]bool, len(hashes))
			probeAll(found, got, hashes, probes)
			probeAllPortable(foundPortable, got, hashes, probes)
			for i, h := range hashes {
				if want := probePortable(got, h, probes); probe(got, h, probes) != want || found[i] != want || foundPortable[i] != want {
					t.Fatalf("%d probes, %d lines: answers differ for %#x", probes, lineCount, h)
				}
			}
		}
	}
}

// BenchmarkVector sets each vector loop beside its portable version, on 4,096 keys in the cache.
func BenchmarkVector(b *testing.B) {
	hashes, found := randomHashes(newRand(), blockKeys), make([]bool, blockKeys)
	lines := newBitArray(blockKeys * 10 / 8)
	for _, c := range []struct {
		name string
		run  func()
	}{
		{"add/vector", func() { addAll(lines, hashes, 7) }},
		{"add/portable", func() { addAllPortable(lines, hashes, 7) }},
		{"probeAll/vector", func() { probeAll(found, lines, hashes, 7) }},
		{"probeAll/portable", func() { probeAllPortable(found, lines, hashes, 7) }},
		{"probe/vector", func() {
			for i, h := range hashes {
				found[i] = probe(lines, h, 7)
			}
		}},
		{"probe/portable", func() {
			for i, h := range hashes {
				found[i] = probePortable(lines, h, 7)
			}
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				c.run()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/blockKeys, "ns/key")
		})
	}
}

// BenchmarkLargeBloom looks keys up in a filter that is larger than the cache. Batches gain from
// prefetching, and both ways from huge pages.
func BenchmarkLargeBloom(b *testing.B) {
	f, keys := must(New(100_000_000, 0.01)), numbered("in", 1<<20)
	f.AddMany(keys)
	found := make([]bool, len(keys))
	b.Run("batched", func(b *testing.B) {
		for b.Loop() {
			f.MayContainMany(found[:0], keys)
		}
	})
	b.Run("single", func(b *testing.B) {
		for b.Loop() {
			countFound(f, keys)
		}
	})
}
