//go:build !amd64 || purego

package filter

func probe(lines []byte, h Hash, probes int) bool { return probePortable(lines, h, probes) }

func probeKey(p *probedArray, key []byte) bool { return probeKeyPortable(p, key) }

func probeAll(found []bool, lines []byte, hashes []Hash, probes int) {
	probeAllPortable(found, lines, hashes, probes)
}

func addAll(lines []byte, hashes []Hash, probes int) { addAllPortable(lines, hashes, probes) }

func sumAll(hashes []Hash, keys [][]byte) { sumAllPortable(hashes, keys) }

// prefetch loads a byte of each line. With nothing else to do, it has many cache misses in flight at once.
func prefetch(lines []byte, hashes []Hash) {
	var sum byte
	for _, h := range hashes {
		sum += lineFor(lines, h)[0]
	}
	keep(sum)
}

// keep stops the compiler from dropping the loads behind its argument.
//
//go:noinline
func keep(byte) {}
