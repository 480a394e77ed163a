package filter

import (
	"bytes"
	"slices"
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

func TestVectorHashesMatchMurmur3(t *testing.T) {
	rng := newRand()
	text := make([]byte, 70_000)
	for i := range text {
		text[i] = byte(rng.Uint32())
	}
	// Every other line is full, so an answer is a bit of the hash.
	striped := probedArray{slices.Repeat(append(make([]byte, lineBytes), bytes.Repeat([]byte{0xff}, lineBytes)...), 999), 9}
	for round := range 2000 {
		keys := make([][]byte, rng.IntN(40))
		for i := range keys {
			switch from := rng.IntN(100); {
			case from == 0:
				keys[i] = nil
			case from == 1 && round%50 == 0:
				keys[i] = text
			case round%2 == 0:
				keys[i] = text[from:][:round/2%80]
			default:
				keys[i] = text[from:][:rng.IntN(150)]
			}
		}
		got, want := make([]Hash, len(keys)), make([]Hash, len(keys))
		sumAll(got, keys)
		sumAllPortable(want, keys)
		if !slices.Equal(got, want) {
			t.Fatalf("round %d: got %x, want %x", round, got, want)
		}
		for _, key := range keys {
			if probeKey(&striped, key) != probeKeyPortable(&striped, key) {
				t.Fatalf("round %d: answers differ for a key of %d bytes", round, len(key))
			}
		}
	}
}

// BenchmarkVector sets each vector loop beside its portable version, on 4,096 keys in the cache.
func BenchmarkVector(b *testing.B) {
	hashes, found := randomHashes(newRand(), blockKeys), make([]bool, blockKeys)
	keys := slices.Collect(slices.Chunk(make([]byte, 16*blockKeys), 16))
	sums, lines := make([]Hash, blockKeys), newBitArray(blockKeys*10/8)
	for _, c := range []struct {
		name string
		run  func()
	}{
		{"sum/vector", func() { sumAll(sums, keys) }},
		{"sum/portable", func() { sumAllPortable(sums, keys) }},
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
