package sift

import (
	"cmp"

	"github.com/siftkv/sift/internal/engine"
)

// Pool is one memory budget and one set of background workers, for all the stores that have it as
// Options.Pool. Memory goes to the stores that are busy, and a store that closes gives its part
// back. Stores share no data through it. It is safe for concurrent use, and needs no closing.
type Pool struct {
	memoryBytes int64
	shared      *engine.Pool
}

// NewPool returns a pool with the given budget, or for 0 the default of Options.MemoryBytes.
// Open refuses one whose budget is under a memtable's 4 KiB.
func NewPool(memoryBytes int64) *Pool {
	memoryBytes = cmp.Or(memoryBytes, defaultBudget(0))
	return &Pool{memoryBytes, engine.NewPool(memoryBytes)}
}
