package vfs

import (
	"errors"
	"math/bits"
	"os"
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

var mappedBytes, mappings atomic.Int64

var pageBytes = int64(os.Getpagesize())

func pageStart(off int64) int64 { return off &^ (pageBytes - 1) }

// newMapping maps n bytes with mmap. It returns nil if that fails or would pass the bounds.
func newMapping(n int64, mmap func() ([]byte, error)) []byte {
	if total, count := mappedBytes.Add(n), mappings.Add(1); total <= maxMappedBytes && count <= maxMappings {
		if data, err := mmap(); err == nil {
			return data
		}
	}
	uncountMapping(n)
	return nil
}

func closeMapping(data []byte) error {
	if data == nil {
		return nil
	}
	uncountMapping(int64(len(data)))
	return munmap(data)
}

func uncountMapping(n int64) {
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
