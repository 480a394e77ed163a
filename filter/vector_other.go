//go:build !amd64 || purego

package filter

func probe(lines []byte, h Hash, probes int) bool { return probePortable(lines, h, probes) }

func probeAll(found []bool, lines []byte, hashes []Hash, probes int) {
	probeAllPortable(found, lines, hashes, probes)
}

func addAll(lines []byte, hashes []Hash, probes int) { addAllPortable(lines, hashes, probes) }
