package vfs

import (
	"errors"
	"math/bits"
	"runtime/debug"
	"sync/atomic"
)

// errFault is how a mapping reports what a system call would have returned.
var errFault = errors.New("the file was truncated, or its disk is full or failing")

// Mappings stop at these bounds, which leave the rest of the process address
// space (on 32-bit machines) and half of Linux's 65,530 mappings.
const (
	maxMappedBytes int64 = 1 << (bits.UintSize - 3)
	maxMappings          = 32 << 10
)

var mappedBytes, mappings, mappingBans atomic.Int64

// FailMappings makes every new mapping in the process fail until undo is called.
// It is for tests.
func FailMappings() (undo func()) {
	mappingBans.Add(1)
	return func() { mappingBans.Add(-1) }
}

// admitMapping counts a mapping of n bytes, unless it would pass the bounds.
func admitMapping(n int64) bool {
	total, count := mappedBytes.Add(n), mappings.Add(1)
	if total > maxMappedBytes || count > maxMappings || mappingBans.Load() > 0 {
		releaseMapping(n)
		return false
	}
	return true
}

func releaseMapping(n int64) {
	mappedBytes.Add(-n)
	mappings.Add(-1)
}

// copyMapped is copy to or from a mapping. It reports false after a fault, which
// would otherwise end the process.
func copyMapped(dst, src []byte) (ok bool) {
	old := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(old)
		if !ok {
			_ = recover() // only a fault can make a copy panic
		}
	}()
	copy(dst, src)
	return true
}
