package vfs

import "testing"

func TestFileInMemoryTurnsWarm(t *testing.T) {
	var c coldness
	c.Store(fullyCold)
	data, buf := make([]byte, 1<<20), make([]byte, 100)
	// A busy machine can make any read look slow, but not for ever.
	for reads := 0; c.Load() > 0; reads++ {
		if !c.read(buf, data, 0) || reads > 1_000_000 {
			t.Fatalf("still cold after %d reads", reads)
		}
	}
}
