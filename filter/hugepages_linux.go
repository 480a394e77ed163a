package filter

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// adviseHugePages asks for huge pages behind a large array. Without them, nearly every lookup in it
// misses the TLB as well as the cache.
func adviseHugePages(buf []byte) {
	const worthwhileBytes = 8 << 20
	if len(buf) < worthwhileBytes {
		return
	}
	page := os.Getpagesize()
	buf = buf[-uintptr(unsafe.Pointer(&buf[0]))%uintptr(page):]
	_ = unix.Madvise(buf[:len(buf)/page*page], unix.MADV_HUGEPAGE) // only advice
}
