package filter

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestHashingNeverReadsPastAKey(t *testing.T) {
	page := os.Getpagesize()
	mapped := must(unix.Mmap(-1, 0, 2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE))
	defer func() { _ = unix.Munmap(mapped) }()
	if err := unix.Mprotect(mapped[page:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	keys, hashes := make([][]byte, 64), make([]Hash, 64)
	for size := range keys {
		keys[size] = mapped[page-size : page]
	}
	sumAll(hashes, keys)
	f := filled(must(New(64, 0.001)), keys)
	for size, key := range keys {
		if hashes[size] != Sum(key) || !f.MayContain(key) {
			t.Errorf("wrong hash for %d bytes", size)
		}
	}
}
