//go:build armbe || arm64be || m68k || mips || mips64 || mips64p32 || ppc || ppc64 || s390 || s390x || shbe || sparc || sparc64

package filter

// murmur3 loads words in native order, so here a filter written elsewhere would deny its own keys.
var _ = siftDoesNotSupportBigEndianMachines
