package sift

import (
	"math"

	"github.com/siftkv/sift/internal/base"
)

// Size is what [DB.Estimate] finds in a range.
type Size struct {
	// Keys is the live ones.
	Keys int64
	// DiskBytes includes the range's share of filters and indexes, its writes that are only in
	// the log, and its dead data that no merge has dropped yet.
	DiskBytes int64
}

// Estimate sizes a range from indexes, filters and samples of keys, without reading a data block.
// On a settled store it is within 20% for a range of 1,000 keys or more. It tells overwrites from
// new keys by the filters, so with few bits a key, or none, that holds only after [DB.Compact].
// A range of only a few keys may come out as none.
func (db *DB) Estimate(r Range) (Size, error) {
	keys, bytes, err := db.view.Estimate(base.Range(r))
	return Size{int64(math.Round(keys)), int64(math.Round(bytes))}, err
}
