//go:build !purego

package filter

import "golang.org/x/sys/cpu"

var (
	useAVX2   = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2
	useAVX512 = useAVX2 && cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL
)

// In all of these, lines holds at least one line and probes is at least 1.

// probe reports whether h's bits are set. It chooses its version in assembly, to save a call.
//
//go:noescape
func probe(lines []byte, h Hash, probes int) bool

// probeKey hashes and probes in so few instructions that the processor can overlap the cache misses of
// a caller's successive lookups.
//
//go:noescape
func probeKey(p *probedArray, key []byte) bool

// probeAll sets found[i] to whether the bits of hashes[i] are set.
func probeAll(found []bool, lines []byte, hashes []Hash, probes int) {
	if !useAVX2 {
		probeAllPortable(found, lines, hashes, probes)
		return
	}
	probeAllAVX2(found[:len(hashes)], lines, hashes, probes)
}

// addAll sets the bits of every hash.
func addAll(lines []byte, hashes []Hash, probes int) {
	if !useAVX512 {
		addAllPortable(lines, hashes, probes)
		return
	}
	addAllAVX512(lines, hashes, probes)
}

// sumAll sets hashes[i] to Sum(keys[i]).
func sumAll(hashes []Hash, keys [][]byte) {
	whole := 0
	if useAVX512 {
		whole = len(keys) &^ 7
		sumAllAVX512(hashes[:whole], keys[:whole])
	}
	sumAllPortable(hashes[whole:], keys[whole:])
}

// prefetch starts to fetch the line of every hash.
//
//go:noescape
func prefetch(lines []byte, hashes []Hash)

//go:noescape
func probeAllAVX2(found []bool, lines []byte, hashes []Hash, probes int)

//go:noescape
func addAllAVX512(lines []byte, hashes []Hash, probes int)

// sumAllAVX512 takes a multiple of eight keys.
//
//go:noescape
func sumAllAVX512(hashes []Hash, keys [][]byte)
