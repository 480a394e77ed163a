//go:build rocksdb

package engine

// #include <stddef.h>
import "C"

import "unsafe"

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }
func size(b []byte) C.size_t { return C.size_t(len(b)) }

// A packer joins keys, or keys and values by turns, as C may not be given Go's slices of slices.
type packer struct {
	packed []byte
	sizes  []C.size_t
}

func (p *packer) pack(columns ...[][]byte) (*C.char, *C.size_t, C.size_t) {
	p.packed, p.sizes = p.packed[:0], p.sizes[:0]
	for i := range columns[0] {
		for _, column := range columns {
			p.packed, p.sizes = append(p.packed, column[i]...), append(p.sizes, size(column[i]))
		}
	}
	return chars(p.packed), unsafe.SliceData(p.sizes), C.size_t(len(p.sizes))
}
