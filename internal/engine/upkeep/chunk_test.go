package upkeep

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/siftkv/sift/internal/base"
)

func TestChunkYieldsEachKeysLastRecordInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	shapes := []struct {
		name string
		draw func() string
	}{
		{"random", func() string { return string(binary.BigEndian.AppendUint64(nil, random.Uint64())) }},
		{"skewed", func() string { return string(binary.BigEndian.AppendUint64(nil, random.Uint64()>>random.IntN(64))) }},
		{"decimal", func() string { return "row/" + strconv.Itoa(random.IntN(3000)) }},
		{"tied heads", func() string { return fmt.Sprintf("%d/a long middle/%d", random.IntN(3), random.IntN(3000)) }},
		{"trailing zeros", func() string { return "k" + strings.Repeat("\x00", random.IntN(20)) }},
		{"one key", func() string { return "k" }},
	}
	for _, shape := range shapes {
		for _, count := range []int{1, 24, 25, 300, 10_000} {
			var c chunk
			last := map[string]string{}
			for i := range count {
				key, value := shape.draw(), strconv.Itoa(i)
				last[key] = value
				c.noteKey([]byte(key))
				ok(t, c.Add(&base.Record{Kind: base.KindValue, Key: []byte(key), Value: []byte(value)}))
			}
			c.Seek(base.Range{}, false)
			var keys []string
			for more := true; more; {
				records, err := c.Next()
				ok(t, err)
				for _, r := range records {
					if want := last[string(r.Key)]; string(r.Value) != want {
						t.Fatalf("%d %s keys: %q has write %s, want %s", count, shape.name, r.Key, r.Value, want)
					}
					keys = append(keys, string(r.Key))
				}
				more = len(records) > 0
			}
			if !slices.Equal(keys, slices.Sorted(maps.Keys(last))) {
				t.Errorf("%d %s keys: some are missing, repeated or out of order", count, shape.name)
			}
		}
	}
}
