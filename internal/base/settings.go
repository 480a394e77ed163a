package base

import "github.com/siftkv/sift/filter"

// Strategy is a setting of the compaction picker.
type Strategy uint8

// The strategies, as the manifest stores them.
const (
	Adaptive Strategy = iota + 1
	Leveled
	Tiered
)

// NoFilter is the filter kind of a table without a filter.
const NoFilter filter.Kind = 3

// TableFormat says how a table is written. Its encoding is its fields, in order.
type TableFormat struct {
	BitsPerKey  float64
	PrefixBytes uint16 // 0 for no prefix filter
	Filter      filter.Kind
	Snappy      bool
}

// Settings are the options that a store remembers. Their encoding is their fields, in order.
type Settings struct {
	TableFormat // with BitsPerKey as the budget
	Strategy    Strategy
}

// DefaultSettings are those of a new store.
var DefaultSettings = Settings{TableFormat{BitsPerKey: 10, Filter: filter.KindBloom, Snappy: true}, Adaptive}

// Valid reports whether every field is in range.
func (f TableFormat) Valid() bool {
	return f.BitsPerKey >= 1 && f.BitsPerKey <= 64 && f.Filter >= filter.KindBloom && f.Filter <= NoFilter
}

// Valid reports whether every field is in range.
func (s Settings) Valid() bool {
	return s.TableFormat.Valid() && s.Strategy >= Adaptive && s.Strategy <= Tiered
}
