package source

import (
	"io"

	"github.com/cockroachdb/pebble"
)

// openPebble1 reads the formats that Pebble 2 has dropped, among them Pebble 1's default.
func openPebble1(dir, merger string) (Walk, io.Closer, error) {
	options := &pebble.Options{ReadOnly: true, Logger: pebbleLogger{}}
	if merger != pebble.DefaultMerger.Name {
		options.Merger = &pebble.Merger{Name: merger, Merge: refuseMerge[pebble.ValueMerger](merger)}
	}
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, nil, err
	}
	var keys pebble.IterOptions
	if db.FormatMajorVersion() >= pebble.FormatRangeKeys {
		keys.KeyTypes = pebble.IterKeyTypePointsAndRanges
	}
	return walkPebble(func() (pebbleIterator, error) { return db.NewIter(&keys) }), db, nil
}
