package memtable

const (
	maxChunkBytes = 256 << 10
	minChunkBytes = 512
)

// arena copies encoded records into a few large chunks, which the garbage collector need not
// scan. Records never change or move, so clones read them without a lock.
type arena struct {
	chunk *[]byte // the one being filled
	size  int
	used  int
}

// add copies an encoded record, and returns where it lies.
func (a *arena) add(encoded []byte) (chunk *[]byte, offset int) {
	if len(encoded) > a.size-a.used {
		if len(encoded) > maxChunkBytes/8 {
			return new(append([]byte(nil), encoded...)), 0
		}
		a.size = min(max(2*a.size, 2*len(encoded), minChunkBytes), maxChunkBytes)
		a.chunk, a.used = new(make([]byte, a.size)), 0
	}
	offset = a.used
	a.used += copy((*a.chunk)[offset:], encoded)
	return a.chunk, offset
}
