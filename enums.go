package sift

import (
	"fmt"
	"slices"
	"strings"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
)

// FilterKind is a kind of filter.
type FilterKind int

// The kinds of filter.
const (
	Bloom    = FilterKind(filter.KindBloom)  // the default, and the fastest
	Ribbon   = FilterKind(filter.KindRibbon) // an eighth of Bloom's false positives at 10 bits, and slower to build
	NoFilter = FilterKind(base.NoFilter)
)

// Strategy says how eagerly runs are merged.
type Strategy int

// The strategies.
const (
	// Adaptive, the default, merges little while writes dominate, and more when reads
	// waste work or writes stop.
	Adaptive = Strategy(base.Adaptive)
	// Leveled always keeps few runs, and writes most.
	Leveled = Strategy(base.Leveled)
	// Tiered merges four like runs at a time, whatever reads do.
	Tiered = Strategy(base.Tiered)
)

// Compression says how data blocks are stored.
type Compression int

// The kinds of compression.
const (
	Snappy Compression = iota + 1 // the default
	NoCompression
)

// names gives the text of an enumeration's values, from 0.
type names[T ~int] struct {
	what  string
	texts []string
}

var (
	filterKinds  = names[FilterKind]{"filter kind", []string{"", "bloom", "ribbon", "none"}}
	strategies   = names[Strategy]{"compaction strategy", []string{"", "adaptive", "leveled", "tiered"}}
	compressions = names[Compression]{"compression", []string{"", "snappy", "none"}}
)

func (n names[T]) check(value T) error {
	if value < 0 || int(value) >= len(n.texts) {
		return invalid("unknown %s %d", n.what, int(value))
	}
	return nil
}

func (n names[T]) text(value T) string {
	if n.check(value) != nil {
		return fmt.Sprintf("%s %d", n.what, int(value))
	}
	return n.texts[value]
}

func (n names[T]) marshal(value T) ([]byte, error) { return []byte(n.text(value)), n.check(value) }

func (n names[T]) unmarshal(value *T, text []byte) error {
	i := slices.Index(n.texts, string(text))
	if i < 0 {
		return invalid("unknown %s %q; choose from %s", n.what, text, strings.Trim(strings.Join(n.texts, ", "), ", "))
	}
	*value = T(i)
	return nil
}

// String returns "bloom", "ribbon" or "none".
func (k FilterKind) String() string { return filterKinds.text(k) }

// MarshalText returns what String does.
func (k FilterKind) MarshalText() ([]byte, error) { return filterKinds.marshal(k) }

// UnmarshalText is the inverse of MarshalText.
func (k *FilterKind) UnmarshalText(text []byte) error { return filterKinds.unmarshal(k, text) }

// String returns "adaptive", "leveled" or "tiered".
func (s Strategy) String() string { return strategies.text(s) }

// MarshalText returns what String does.
func (s Strategy) MarshalText() ([]byte, error) { return strategies.marshal(s) }

// UnmarshalText is the inverse of MarshalText.
func (s *Strategy) UnmarshalText(text []byte) error { return strategies.unmarshal(s, text) }

// String returns "snappy" or "none".
func (c Compression) String() string { return compressions.text(c) }

// MarshalText returns what String does.
func (c Compression) MarshalText() ([]byte, error) { return compressions.marshal(c) }

// UnmarshalText is the inverse of MarshalText.
func (c *Compression) UnmarshalText(text []byte) error { return compressions.unmarshal(c, text) }
