package compatibility

import (
	"testing"

	"github.com/siftkv/sift"
)

// Format 1 does not count its blocks' records, so the estimate goes by each range's share of a table's bytes.
func TestEstimateDividesAnOlderTablesKeys(t *testing.T) {
	db := open(t, fixture{name: "closed"}.copy(t), sift.Options{ReadOnly: true})
	entries := scan(t, db, sift.Range{})
	middle := entries[len(entries)/2].Key
	for _, half := range []sift.Range{{End: middle}, {Start: middle}} {
		size, err := db.Estimate(half)
		ok(t, err)
		if want := int64(len(entries) / 2); size.Keys < want/2 || size.Keys > 2*want || size.DiskBytes <= 0 {
			t.Errorf("%q is %+v, want about %d keys", half, size, want)
		}
	}
}
