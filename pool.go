package sift

import (
	"cmp"
	"fmt"

	"github.com/siftkv/sift/internal/base/cache"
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

// budget returns the memory budget that the options ask for.
func (o *Options) budget() (int64, error) {
	switch {
	case o.Pool == nil:
		return cmp.Or(o.MemoryBytes, defaultBudget(o.MemtableBytes)), nil
	case o.Pool.shared == nil:
		return 0, invalid("the Pool was not made by NewPool")
	case o.MemoryBytes != 0:
		return 0, invalid(fmt.Sprintf("MemoryBytes is %d, and must be 0 with a Pool, whose budget applies", o.MemoryBytes))
	case o.Pool.memoryBytes < max(o.MemtableBytes, minMemtableBytes):
		return 0, invalid(fmt.Sprintf("the Pool's budget is %d, less than one memtable of %d", o.Pool.memoryBytes, max(o.MemtableBytes, minMemtableBytes)))
	}
	return o.Pool.memoryBytes, nil
}

// memory returns a new store's cache, and its pool if it has one. It follows withDefaults.
func (o *Options) memory() (*cache.Cache, *engine.Pool) {
	if o.Pool == nil {
		return cache.New(o.MemoryBytes), nil
	}
	return o.Pool.shared.NewCache(), o.Pool.shared
}
