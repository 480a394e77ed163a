package filter

import (
	"math"
	"slices"
)

const (
	blockKeys   = 4096  // what a block is tuned for
	slotsPerKey = 1.024 // in a Ribbon block of about that size: the spare slots, and half a group of rounding
)

// Rate returns the false-positive rate of blocks of about 4,096 distinct keys built with bitsPerKey.
func Rate(kind Kind, bitsPerKey float64) float64 {
	bitsPerKey = clampBits(bitsPerKey)
	if kind == KindRibbon {
		const groups = blockKeys/groupSlots + 1
		columns := (bitsPerKey - 8.0*ribbonTrailerBytes/blockKeys) / slotsPerKey
		return ribbonRate(int(math.Round(columns*groups)), groups) + collisionRate(blockKeys)
	}
	return bestBloomRate(bitsPerKey - 8.0*bloomTrailerBytes/blockKeys)
}

// collisionRate returns the chance that a new key has the very Hash of one of n others.
func collisionRate(n uint64) float64 { return float64(n) / (1 << 64) }

// ribbonRate returns the rate of a solution of that many words. A key is checked on the columns of its
// band's first group, and no band starts in the last two groups.
func ribbonRate(words, groups int) float64 {
	rate := math.Ldexp(1, -(words / groups))
	if wide := words % groups; wide >= minGroups {
		wideStarts := (wide-2)*groupSlots + edgeSlots
		allStarts := (groups-2)*groupSlots + 2*edgeSlots
		rate *= 1 - float64(wideStarts)/float64(2*allStarts)
	}
	return rate
}

// probeSteps[i] is the number of bits a key from which i+2 probes beat i+1. It is a table so that the
// bytes written do not depend on a machine's floating point.
var probeSteps = [...]float64{
	2.082, 3.584, 5.104, 6.673, 8.317, 10.06, 11.92, 13.93, 16.12, 18.53, 21.18, 24.14, 27.44, 31.16, 35.36, 40.13,
	45.56, 51.77, 58.92, 67.15, 76.67, 87.73, 100.6, 115.7, 133.3, 154.1, 178.7, 207.7, 242.3, 283.5, 332.8,
}

func bestProbes(bitsPerKey float64) int {
	passed, _ := slices.BinarySearch(probeSteps[:], bitsPerKey)
	return passed + 1
}

// bloomRate returns the rate of lines whose loads are Poisson with mean keysPerLine. It follows the
// bits one at a time, because the usual (1 - e^(-kn/m))^k is too hopeful for so few as 512.
func bloomRate(keysPerLine float64, probes int) float64 {
	// distinct[d] is the chance that a lookup's probes fall on exactly d bits.
	var distinct [maxProbes + 1]float64
	distinct[0] = 1
	for range probes {
		for d := probes; d > 0; d-- {
			distinct[d] = distinct[d]*float64(d)/lineBits + distinct[d-1]*float64(lineBits-d+1)/lineBits
		}
		distinct[0] = 0
	}

	// covered[d] is the chance that d given bits are all set by the keys added so far.
	var covered [maxProbes + 1]float64
	covered[0] = 1
	rate := 0.0
	logMean, logChance := math.Log(keysPerLine), -keysPerLine
	for load := 1.0; load < keysPerLine+8*math.Sqrt(keysPerLine)+24; load++ {
		for range probes {
			for d := probes; d > 0; d-- {
				covered[d] += (covered[d-1] - covered[d]) * float64(d) / lineBits
			}
		}
		hit := 0.0
		for d := 1; d <= probes; d++ {
			hit += distinct[d] * covered[d]
		}
		logChance += logMean - math.Log(load)
		rate += math.Exp(logChance) * hit
	}
	return rate
}

// bloomBitsPerKey returns the fewest bits a key at which lines reach rate, and false if none do.
func bloomBitsPerKey(rate float64) (float64, bool) {
	const fewest, most = 0.5, 2 * lineBits
	tooFew, enough := fewest, float64(most)
	for range 16 {
		if bits := math.Sqrt(tooFew * enough); bestBloomRate(bits) <= rate {
			enough = bits
		} else {
			tooFew = bits
		}
	}
	return enough, enough < most
}

func bestBloomRate(bitsPerKey float64) float64 {
	return bloomRate(lineBits/bitsPerKey, bestProbes(bitsPerKey))
}
