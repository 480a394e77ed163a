// Package formattest holds the checks that the tests of every disk format share.
package formattest

import (
	"bytes"
	"encoding/hex"
	"runtime/metrics"
	"strings"
	"testing"
)

// Bytes returns the bytes that layout spells in hexadecimal. White space, and the rest of a line
// from a #, are ignored.
func Bytes(t testing.TB, layout string) []byte {
	t.Helper()
	var all strings.Builder
	for line := range strings.Lines(layout) {
		digits, _, _ := strings.Cut(line, "#")
		all.WriteString(strings.Join(strings.Fields(digits), ""))
	}
	data, err := hex.DecodeString(all.String())
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Golden fails unless got is the Bytes of layout.
func Golden(t testing.TB, got []byte, layout string) {
	t.Helper()
	if want := Bytes(t, layout); !bytes.Equal(got, want) {
		t.Fatalf("the layout has changed:\n got %x\nwant %x", got, want)
	}
}

// BoundAllocation fails if decode allocates more than perByte times its input's size, beyond a
// fixed allowance. Tests that use it must not run in parallel.
func BoundAllocation(t testing.TB, inputBytes, perByte int, decode func()) {
	t.Helper()
	const allowanceBytes = 2 << 20 // The runtime counts small objects late, a span at a time.
	before := allocated()
	decode()
	if used := allocated() - before; used > allowanceBytes+uint64(inputBytes)*uint64(perByte) {
		t.Fatalf("%d bytes were allocated for an input of %d", used, inputBytes)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
