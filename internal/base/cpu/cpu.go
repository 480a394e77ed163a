// Package cpu holds the two hints that the engine gives the processor: fetch this memory
// now, and wait for this lock without leaving the core.
package cpu

import "unsafe"

// MaxPrefetchBytes is the most that is worth a Prefetch. The processor finds longer stretches by itself.
const MaxPrefetchBytes = 8 << 10

// PrefetchValue is Prefetch for the memory of *p.
func PrefetchValue[T any](p *T) {
	Prefetch(unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p)))
}
