package sstable

import (
	"maps"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/formattest"
)

func TestLayoutOfReferences(t *testing.T) {
	files := map[base.FileNum]int64{9: 300, 7: 5}
	references := referencesTo(files)
	formattest.Golden(t, []byte(references), `07 05  02 ac02`)
	if got := maps.Collect(references.All()); !maps.Equal(got, files) {
		t.Errorf("they read back as %v", got)
	}
}

func FuzzReferences(f *testing.F) {
	f.Add(string(referencesTo(map[base.FileNum]int64{9: 300, 1 << 50: 5})))
	f.Fuzz(func(t *testing.T, encoded string) {
		files := maps.Collect(References(encoded).All())
		if again := maps.Collect(referencesTo(files).All()); len(files) > len(encoded)/2 || !maps.Equal(files, again) {
			t.Errorf("%x gave %v, and then %v", encoded, files, again)
		}
	})
}
