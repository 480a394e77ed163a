package filter

import (
	"errors"
	"fmt"
	"io"
)

// A Filter is a [*Bloom], a [*Classic] or a [*Ribbon].
type Filter interface {
	// MayContain reports false only if key is certainly not in the set.
	MayContain(key []byte) bool
	// WriteTo writes the filter in the form that [Read] reads.
	io.WriterTo
}

// Errors wrap one of these, or the error of the reader or writer that failed. Test with [errors.Is].
var (
	ErrInvalid = errors.New("filter: invalid argument")
	ErrCorrupt = errors.New("filter: corrupt data")
)

func checkRate(rate float64) error {
	if rate > 0 && rate < 1 {
		return nil
	}
	return fmt.Errorf("%w: false-positive rate %v is not between 0 and 1", ErrInvalid, rate)
}

func checkSize(bytes float64) error {
	if bytes <= maxBytes {
		return nil
	}
	return fmt.Errorf("%w: a filter of %.3g GiB is over the limit of %d GiB", ErrInvalid, bytes/(1<<30), maxBytes>>30)
}

func rateTooLow(n uint64, rate float64) error {
	return fmt.Errorf("%w: a rate of %v is out of reach for %d keys; NewClassic goes lower", ErrInvalid, rate, n)
}

// A probedArray is what Bloom and Classic have in common: bits, of which each key sets a few.
type probedArray struct {
	array  bitArray
	probes int
}

// M returns the size in bits.
func (p *probedArray) M() uint64 { return p.array.bits() }

// K returns the number of probes a key.
func (p *probedArray) K() int { return p.probes }

// Clear removes every key.
func (p *probedArray) Clear() { clear(p.array) }

func (p *probedArray) clone() probedArray { return probedArray{p.array.clone(), p.probes} }

func (p *probedArray) union(other *probedArray) error {
	if len(p.array) != len(other.array) || p.probes != other.probes {
		return fmt.Errorf("%w: union of %d bits and %d hashes with %d bits and %d hashes",
			ErrInvalid, p.array.bits(), p.probes, other.array.bits(), other.probes)
	}
	p.array.or(other.array)
	return nil
}
