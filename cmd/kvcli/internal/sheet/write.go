// Package sheet converts between entries and CSV or TSV. It reads files as spreadsheets save
// them, and writes any bytes losslessly:
//
//	key,value,expires,base64,last
//	sum,'=1+1,,,
//	/wA=,Ada,2030-01-02T03:04:05Z,key,yes
//
// The base64 column names the cells that are encoded because they are not plain text. The last
// row says that it is, so that a file that was cut short can be told from a whole one.
package sheet

import (
	"bytes"
	"encoding/base64"
	"encoding/csv"
	"io"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
)

// The columns of an export.
const (
	keyColumn = iota
	valueColumn
	expiresColumn
	base64Column
	lastColumn
)

var exportColumns = [...]string{"key", "value", "expires", "base64", "last"}

// A Writer writes an export. It stays one row behind, since only Close shows which is last.
type Writer struct {
	csv     *csv.Writer
	row     [len(exportColumns)]string
	started bool
}

// NewWriter returns a writer of cells with the given separator.
func NewWriter(w io.Writer, separator rune) *Writer {
	out := &Writer{csv: csv.NewWriter(w), row: exportColumns}
	out.csv.Comma = separator
	return out
}

// Write adds a row.
func (w *Writer) Write(r jsonl.Record) error {
	if err := w.csv.Write(w.row[:]); err != nil {
		return err
	}
	w.row, w.started = [len(exportColumns)]string{}, true
	for column, b := range [...][]byte{keyColumn: r.Key, valueColumn: r.Value} {
		// A blank key is encoded too, or its row could pass for a blank one.
		if isPlainText(b) && (column != keyColumn || len(bytes.TrimSpace(b)) > 0) {
			w.row[column] = string(b)
		} else {
			w.row[column] = base64.StdEncoding.EncodeToString(b)
			w.row[base64Column] = strings.TrimSpace(w.row[base64Column] + " " + exportColumns[column])
		}
		if isFormula(w.row[column]) {
			w.row[column] = "'" + w.row[column]
		}
	}
	if !r.Expires.IsZero() {
		w.row[expiresColumn] = r.Expires.UTC().Format(time.RFC3339Nano)
	}
	return nil
}

// Close marks the export as whole.
func (w *Writer) Close() error {
	row := w.row[:lastColumn] // With no rows, the header must not promise a last one.
	if w.started {
		row = append(row, "yes")
	}
	return w.csv.WriteAll([][]string{row})
}

// isPlainText refuses what would act on a terminal, and a carriage return, which readers of CSV drop.
func isPlainText(b []byte) bool {
	for i, c := range b {
		if c < ' ' || c > '~' {
			return utf8.Valid(b[i:]) && !bytes.ContainsFunc(b[i:], func(r rune) bool {
				return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r)
			})
		}
	}
	return true
}

var signedNumber = regexp.MustCompile(`\A-\d+(\.\d+)?\z`)

// isFormula reports whether a spreadsheet may run a cell. It looks past apostrophes, so that
// a cell that already has one gets another, and taking one off is always right.
func isFormula(cell string) bool {
	cell = strings.TrimLeftFunc(cell, func(r rune) bool { return r == '\'' || unicode.IsSpace(r) })
	first, _ := utf8.DecodeRuneInString(cell)
	return strings.ContainsRune("=+-@＝＋－＠", first) && !signedNumber.MatchString(cell)
}
