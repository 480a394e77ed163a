package vfs

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestStaleResidencyIsForgotten(t *testing.T) {
	// Anonymous memory stands in for a file because it can be evicted at will.
	page := os.Getpagesize()
	data, err := unix.Mmap(-1, 0, 3*wordPages*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Munmap(data) //nolint:errcheck // the test is over
	for i := range data {
		data[i] = 1
	}
	r, last := newResidency(len(data)), len(data)-page
	r.load(data, last, last+1)
	if !r.holds(2*wordPages*page, len(data)) || r.holds(0, 1) {
		t.Fatal("one read should learn about its word of pages, and no other")
	}
	advise(data, unix.MADV_DONTNEED)
	r.load(data, 0, 1)
	for i := 0; i < 100*auditEvery && r.holds(last, last+1); i++ {
		r.load(data, last, last+1)
		if r[0].Load() == 0 {
			return
		}
	}
	t.Error("evicted pages are still believed resident")
}
