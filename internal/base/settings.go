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

// TableFormat says how a table is written.
type TableFormat struct {
	BitsPerKey  float64
	PrefixBytes uint16 // 0 for no prefix filter
	Filter      filter.Kind
	Snappy      bool
}

// Settings are the options that a store remembers.
type Settings struct {
	TableFormat  // with BitsPerKey as the budget
	Strategy     Strategy
	HistoryBytes int64 // how much log to keep; 0 for none
}

// DefaultSettings are those of a new store.
var DefaultSettings = Settings{TableFormat: TableFormat{BitsPerKey: 10, Filter: filter.KindBloom, Snappy: true}, Strategy: Adaptive}

// Fields lists the fields on disk.
func (t *TableFormat) Fields(f *Fields) {
	f.Float(1, &t.BitsPerKey)
	IntField(f, 2, &t.PrefixBytes)
	ChoiceField(f, 3, &t.Filter, NoFilter)
	f.Bool(4, &t.Snappy)
}

// Fields lists the fields on disk.
func (s *Settings) Fields(f *Fields) {
	f.Struct(1, "a table format", s.TableFormat.Fields)
	ChoiceField(f, 2, &s.Strategy, Tiered)
	IntField(f, 3, &s.HistoryBytes)
}

// Valid reports whether every field is in range.
func (t TableFormat) Valid() bool {
	return t.BitsPerKey >= 1 && t.BitsPerKey <= 64 && t.Filter >= filter.KindBloom && t.Filter <= NoFilter
}

// Valid reports whether every field is in range.
func (s Settings) Valid() bool {
	return s.TableFormat.Valid() && s.Strategy >= Adaptive && s.Strategy <= Tiered && s.HistoryBytes >= 0
}
