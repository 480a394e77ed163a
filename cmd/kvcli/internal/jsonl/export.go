package jsonl

import "io"

// A Writer writes an export. Of several lines, the first has "first":true and the last has
// "last":true, so that a file that was cut short between lines can be told from a whole one.
// Marks on lines of their own would trip every program that expects a key on each.
type Writer struct {
	w       io.Writer
	line    []byte
	records int64
}

// NewWriter returns a writer to w.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w} }

// Write adds a record. It leaves the line open, since only the next call shows how it ends.
func (w *Writer) Write(r Record) error {
	w.line = w.line[:0]
	if w.records == 1 {
		w.line = append(w.line, `,"first":true`...)
	}
	if w.records > 0 {
		w.line = append(w.line, lineEnd...)
	}
	w.records++
	w.line = Append(w.line, r)
	_, err := w.w.Write(w.line[:len(w.line)-len(lineEnd)])
	return err
}

// Close marks the export as whole.
func (w *Writer) Close() (err error) {
	if w.records > 1 {
		_, err = io.WriteString(w.w, `,"last":true`+lineEnd)
	} else if w.records == 1 {
		_, err = io.WriteString(w.w, lineEnd)
	}
	return err
}
