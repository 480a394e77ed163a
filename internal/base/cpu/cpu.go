// Package cpu holds the speed tricks that depend on the processor: prefetching and spinning.
package cpu

import "unsafe"

// MaxPrefetchBytes is the most that is worth a Prefetch. The processor finds the rest of a longer read by itself.
const MaxPrefetchBytes = 8 << 10

// PrefetchValue is Prefetch for the memory of *p.
func PrefetchValue[T any](p *T) {
	Prefetch(unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p)))
}
