package pack

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"testing"
)

func TestPiecesComeOutInOrder(t *testing.T) {
	for _, size := range []int{0, 1, pieceBytes, 3*pieceBytes + 1} {
		want := make([]byte, size)
		for i := range want {
			want[i] = byte(i / 50_000)
		}
		var packed bytes.Buffer
		w := NewWriter(&packed)
		w.pieces = w.pieces[:2]
		for part := range slices.Chunk(want, pieceBytes*3/2) {
			if n, err := w.Write(part); n != len(part) || err != nil {
				t.Fatal(n, err)
			}
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		r, err := gzip.NewReader(&packed)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%d bytes come back as %d that differ: %v", size, len(got), err)
		}
	}
}

func TestAbortedOutputIsNotWhole(t *testing.T) {
	var packed bytes.Buffer
	w := NewWriter(&packed)
	w.pieces = w.pieces[:1]
	if _, err := w.Write(make([]byte, pieceBytes)); err != nil {
		t.Fatal(err)
	}
	w.Abort()
	r, err := gzip.NewReader(&packed)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(r); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("reading gives %v", err)
	}
}
