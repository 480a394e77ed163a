// Package pack writes gzip on every processor. Each piece of the input becomes a gzip member,
// and readers of gzip take members that follow each other as one stream.
package pack

import (
	"bytes"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// pieceBytes is so far above gzip's 32 KiB window that starting afresh costs little.
const pieceBytes = 1 << 20

// A Writer compresses. It does all its output in Write, Close and Abort.
type Writer struct {
	out     io.Writer
	pieces  []piece // a ring
	filling int
}

type piece struct {
	packing sync.WaitGroup // until it is done, the fields below are taken
	plain   []byte
	packed  bytes.Buffer
	packer  *gzip.Writer
}

// NewWriter returns a writer to out.
func NewWriter(out io.Writer) *Writer {
	const maxPieces = 16 // More would outrun the goroutine that fills them.
	return &Writer{out: out, pieces: make([]piece, min(2*runtime.GOMAXPROCS(0), maxPieces))}
}

func (w *Writer) Write(b []byte) (n int, err error) {
	for n < len(b) && err == nil {
		p := &w.pieces[w.filling]
		part := b[n:min(len(b), n+pieceBytes-len(p.plain))]
		if p.plain, n = append(p.plain, part...), n+len(part); len(p.plain) == pieceBytes {
			p.packing.Go(p.pack)
			err = w.advance()
		}
	}
	return n, err
}

func (p *piece) pack() {
	if p.packer == nil {
		p.packer, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // Only a bad level is an error.
	}
	p.packer.Reset(&p.packed)
	_, _ = p.packer.Write(p.plain) // A buffer takes everything.
	_ = p.packer.Close()
}

// advance writes out the oldest piece, which is then the one to fill.
func (w *Writer) advance() error {
	w.filling = (w.filling + 1) % len(w.pieces)
	p := &w.pieces[w.filling]
	p.packing.Wait()
	p.plain = p.plain[:0]
	_, err := p.packed.WriteTo(w.out)
	return err
}

// Close writes the rest.
func (w *Writer) Close() error {
	w.pieces[w.filling].pack()
	for range w.pieces {
		if err := w.advance(); err != nil {
			return err
		}
	}
	return nil
}

// Abort ends the output inside a member, so that no reader takes the pieces so far for the whole.
func (w *Writer) Abort() {
	_, _ = io.WriteString(w.out, "\x1f\x8b\x08") // The caller has a failure to report already.
}
