// Package lines reads the numbered lines of a text stream, however an editor saved it.
package lines

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	chunkBytes   = 256 << 10
	minReadBytes = 4 << 10
	maxLineBytes = 1600 << 20 // the largest value, with six bytes of escape for each
	// idleAfter is long enough to ride out the scheduling of a busy producer, and too
	// short for one that waits on our answer to notice.
	idleAfter = 5 * time.Millisecond
)

// An Error is a failure at one line.
type Error struct {
	Line int64 // from 1
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// A Handler receives lines.
type Handler struct {
	// Line borrows each line that is not blank, without the space around it.
	Line func(number int64, text []byte) error
	// Idle, if set, is called when the stream pauses.
	Idle func() error
}

// Each passes r's lines to h until the first error, which it returns as an *Error.
// It returns when ctx ends even if r is blocked; that one read is then abandoned.
func Each(ctx context.Context, r io.Reader, h Handler) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	chunks := make(chan chunk)
	go readChunks(ctx, r, chunks)

	number := int64(1)
	for {
		c := receive(ctx, chunks, h.Idle)
		if errors.Is(c.err, io.EOF) {
			return nil
		} else if c.err != nil {
			return &Error{number, c.err}
		}
		for line := range bytes.Lines(c.text) {
			if line = trim(line); len(line) > 0 {
				if err := h.Line(number, line); err != nil {
					return &Error{number, err}
				}
			}
			number++
		}
	}
}

// NewReader returns r as UTF-8, for a parser that finds the lines itself. It reads ahead until
// ctx ends, and then returns even if r is blocked.
func NewReader(ctx context.Context, r io.Reader) io.Reader {
	chunks := make(chan chunk)
	go readChunks(ctx, r, chunks)
	return &reader{next: func() chunk { return receive(ctx, chunks, nil) }}
}

type reader struct {
	chunk // what is left of it
	next  func() chunk
}

func (r *reader) Read(p []byte) (int, error) {
	if len(r.text) == 0 && r.err == nil {
		r.chunk = r.next()
	}
	n := copy(p, r.text)
	r.text = r.text[n:]
	return n, r.err
}

// trim removes ASCII space only: any other may be the end of a value.
func trim(line []byte) []byte { return bytes.Trim(line, " \t\r\n") }

// A chunk is some whole lines, or the reason why there are no more.
type chunk struct {
	text []byte
	err  error
}

func receive(ctx context.Context, chunks <-chan chunk, idle func() error) chunk {
	pause := time.After(idleAfter)
	for ctx.Err() == nil {
		select {
		case c := <-chunks:
			return c
		case <-pause:
			if idle == nil {
				continue
			}
			if err := idle(); err != nil {
				return chunk{err: err}
			}
		case <-ctx.Done():
		}
	}
	return chunk{err: ctx.Err()}
}

// readChunks fills two buffers in turn. As chunks has no capacity, sending one proves
// that the receiver has finished with the other.
func readChunks(ctx context.Context, r io.Reader, chunks chan<- chunk) {
	send := func(c chunk) bool {
		select {
		case chunks <- c:
			return true
		case <-ctx.Done():
			return false
		}
	}
	raw := bufio.NewReaderSize(r, chunkBytes)
	text := transform.NewReader(raw, unicode.BOMOverride(transform.Nop))
	var buf, spare []byte
	whole := 0 // how much of buf is whole lines
	for {
		buf = slices.Grow(buf, minReadBytes)
		n, err := text.Read(buf[len(buf):cap(buf)])
		if i := bytes.LastIndexByte(buf[len(buf):len(buf)+n], '\n'); i >= 0 {
			whole = len(buf) + i + 1
		}
		buf = buf[:len(buf)+n]
		if errors.Is(err, io.EOF) {
			whole = len(buf)
		} else if len(buf)-whole > maxLineBytes {
			err = errors.New("the line is longer than any entry can be")
		}
		// Hand over what there is before a read that may block.
		if whole > 0 && (err != nil || whole >= chunkBytes || raw.Buffered() == 0) {
			if !send(chunk{text: buf[:whole]}) {
				return
			}
			buf, spare, whole = append(spare[:0], buf[whole:]...), buf, 0
		}
		if err != nil {
			send(chunk{err: err})
			return
		}
	}
}
