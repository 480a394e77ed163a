package cache

import "sync/atomic"

// Popularity tells whether a part of a table draws several times its share of all misses. Misses
// are counted in rounds, so that readers seldom write to what they share.
type Popularity struct {
	misses    atomic.Uint32
	popular   atomic.Bool
	lastRound atomic.Int64
}

// Miss counts a miss of a part that has the given size on disk, and reports whether it is popular.
func (p *Popularity) Miss(c *Cache, bytes int64) bool {
	const missesPerRound, times = 32, 4
	if p.misses.Add(1)%missesPerRound == 0 {
		round := c.missRounds.Add(1)
		last := p.lastRound.Swap(round)
		p.popular.Store(last > 0 && round-last <= c.fileBytes.Load()/max(times*bytes, 1))
	}
	return p.popular.Load()
}
