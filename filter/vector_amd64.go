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

//go:noescape
func probeAllAVX2(found []bool, lines []byte, hashes []Hash, probes int)

//go:noescape
func addAllAVX512(lines []byte, hashes []Hash, probes int)
