package cache

import (
	"math/rand/v2"
	"testing"
)

func TestOnlyAPartThatDrawsFarMoreThanItsShareIsPopular(t *testing.T) {
	c, random := New(1), rand.New(rand.NewPCG(1, 1))
	var parts [200]Popularity
	c.AddFileBytes(1000 * int64(len(parts)))
	for n := range 200_000 {
		i := random.IntN(len(parts))
		if n%20 == 0 {
			i = 0
		}
		if popular := parts[i].Miss(c, 1000); popular != (i == 0) && (i != 0 || n > 20_000) {
			t.Fatalf("after %d misses, part %d is popular: %t", n, i, popular)
		}
	}
}
