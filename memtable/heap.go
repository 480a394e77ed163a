package memtable

import "unsafe"

// HeapBytes estimates the memory that a memtable takes: its records, and its filter, its backlog and
// the unused end of its arena, which are most of a small one.
func (m *Memtable) HeapBytes() int64 {
	bytes := m.bytes.Load()
	bytes += min(bytes, maxChunkBytes) / 2
	if f := m.filter.Load(); f != nil {
		bytes += 8 * int64(len(f.words))
	}
	if m.now().backlog != nil {
		bytes += int64(unsafe.Sizeof(backlog{}))
	}
	return bytes
}
