package sheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// headBytes is how far into a file its header is looked for.
const headBytes = 64 << 10

// A dialect is how a file parts its cells.
type dialect struct {
	separator rune
	padded    bool // a space follows each separator
}

func (d dialect) newReader(r io.Reader, lazyQuotes bool) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma, reader.TrimLeadingSpace, reader.LazyQuotes = d.separator, d.padded, lazyQuotes
	reader.FieldsPerRecord, reader.ReuseRecord = -1, true
	return reader
}

// A header is the row that names the columns.
type header struct {
	dialect
	names     []string
	end       int   // its offset in the file
	rowsAbove int64 // that are not blank
}

// index finds a column, in another letter case if it must. It returns -1 if there is none.
func (h header) index(name string) int {
	if i := slices.Index(h.names, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(h.names, func(n string) bool { return strings.EqualFold(n, name) })
}

// findHeader returns the first row that names all the wanted columns. The separator is the one
// that gives that row the most cells, so nothing is guessed from the data.
func findHeader(head []byte, usual rune, wanted []string) (header, error) {
	if bytes.IndexByte(head, 0) >= 0 {
		return header{}, errors.New("a NUL byte: this is not text, or it is UTF-16 without a byte-order mark, which needs --encoding utf-16le")
	}
	var found, widest header
	for _, separator := range []rune{usual, ',', ';', '\t', '|'} {
		h := header{dialect: dialect{separator: separator}}
		for reader := h.newReader(bytes.NewReader(head), true); ; {
			start := int(reader.InputOffset())
			cells, err := reader.Read()
			if err != nil {
				break
			}
			h.end = int(reader.InputOffset())
			h.padded = separator != '\t' && len(cells) > 1 && strings.HasPrefix(cells[1], " ")
			if h.padded { // A quote counts only once the space before it is skipped.
				cells, _ = h.newReader(bytes.NewReader(head[start:h.end]), true).Read() // It has just been read.
			}
			h.names = nil
			for _, cell := range cells {
				h.names = append(h.names, strings.TrimSpace(cell))
			}
			if !slices.ContainsFunc(wanted, func(name string) bool { return h.index(name) < 0 }) {
				if found.names == nil || h.end < found.end || h.end == found.end && len(h.names) > len(found.names) {
					found = h
				}
				break
			}
			if !isBlank(cells) {
				h.rowsAbove++
			}
			if h.rowsAbove <= 10 && filled(h.names) > filled(widest.names) {
				widest = h
			}
		}
	}
	switch {
	case found.names != nil && utf8.ValidString(strings.Join(found.names, "")):
		return found, nil
	case found.names != nil || !utf8.ValidString(strings.Join(widest.names, "")):
		return header{}, errEncoding
	case widest.names == nil:
		return header{}, errors.New("the file is empty, and has not even a header")
	}
	return header{}, fmt.Errorf("no header names the columns %q; choose --key among %.40q, or add a header row", wanted, widest.names[:min(len(widest.names), 20)])
}

func filled(cells []string) (n int) {
	for _, cell := range cells {
		if cell != "" {
			n++
		}
	}
	return n
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}
