package lines

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"golang.org/x/text/encoding/unicode"
)

func collect(ctx context.Context, r io.Reader, idle func() error) ([]string, error) {
	var got []string
	err := Each(ctx, r, Handler{Idle: idle, Line: func(n int64, text []byte) error {
		got = append(got, fmt.Sprintf("%d:%s", n, text))
		return nil
	}})
	return got, err
}

func keepGoing() error { return nil }

func TestSavedFormsReadAlike(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		s, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String("é\r\n\r\nb 😀\r\n")
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	for _, text := range []string{
		"é\n\nb 😀\n", "é\n \t\nb 😀", "\ufeffé\r\n\r\n b 😀 \r\n\r\n", utf16(unicode.LittleEndian), utf16(unicode.BigEndian),
	} {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got, err := collect(t.Context(), r, keepGoing); err != nil || !slices.Equal(got, []string{"1:é", "3:b 😀"}) {
				t.Errorf("%q reads as %q, %v", text, got, err)
			}
		}
	}
}

func TestLinesSurviveChunkBoundaries(t *testing.T) {
	var text strings.Builder
	var want []string
	for i := 1; i < 40_000; i++ {
		line := strings.Repeat(string(rune('a'+i%26)), 1+i%97)
		if i%15_000 == 0 {
			line = strings.Repeat("x", 3*chunkBytes)
		}
		text.WriteString(line + "\n")
		want = append(want, fmt.Sprintf("%d:%s", i, line))
	}
	if got, err := collect(t.Context(), strings.NewReader(text.String()), keepGoing); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %d lines, %v; they differ from the %d written", len(got), err, len(want))
	}
}

func TestLineCutByReadErrorIsNotDelivered(t *testing.T) {
	r := io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(io.ErrClosedPipe))
	got, err := collect(t.Context(), r, keepGoing)
	if !slices.Equal(got, []string{"1:whole"}) || !errors.Is(err, io.ErrClosedPipe) || !strings.HasPrefix(err.Error(), "line 2:") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBlockedStreamGoesIdleAndCanBeCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		blocked, w := io.Pipe()
		defer w.Close()
		ctx, cancel := context.WithCancel(t.Context())
		got, err := collect(ctx, io.MultiReader(strings.NewReader("first\n"), blocked), func() error { cancel(); return nil })
		if !slices.Equal(got, []string{"1:first"}) || !errors.Is(err, context.Canceled) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
