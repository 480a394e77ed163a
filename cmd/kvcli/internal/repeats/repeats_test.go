package repeats

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func TestCountIsExactWhateverFitsInMemory(t *testing.T) {
	for _, c := range []struct{ rows, values, limit int }{
		{0, 1, 16}, {1000, 1, 16}, {63_440, 58, 1 << 20}, {63_440, 58, 1000}, {20_000, 1 << 30, 1000},
		{12_000, 20_000, 32}, // even one part's keys do not fit
	} {
		dir, random, seen := t.TempDir(), rand.New(rand.NewPCG(1, 2)), map[int]bool{}
		counter := NewCounter(dir)
		counter.limit = c.limit
		for range c.rows {
			value := random.IntN(c.values)
			seen[value] = true
			if err := counter.Add([]Hash{Sum([]byte(strconv.Itoa(value)))}); err != nil {
				t.Fatal(err)
			}
		}
		held := 0
		for _, part := range counter.recent {
			held += len(part) / hashBytes
		}
		if got, err := counter.Count(); err != nil || got != int64(c.rows-len(seen)) || held >= c.limit {
			t.Errorf("%+v: Count = %d, %v, with %d hashes in memory; want %d", c, got, err, held, c.rows-len(seen))
		}
		counter.Close()
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("%+v leaves %v", c, left)
		}
	}
}

func TestFailedSpillIsReported(t *testing.T) {
	counter := NewCounter(filepath.Join(t.TempDir(), "missing"))
	counter.limit = 2
	if err := counter.Add(make([]Hash, 2)); err == nil {
		t.Error("Add succeeded with nowhere to spill")
	}
}
