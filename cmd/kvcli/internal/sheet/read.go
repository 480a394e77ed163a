package sheet

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
	"github.com/siftkv/sift/cmd/kvcli/internal/lines"
)

var errEncoding = errors.New(`not UTF-8: save the file as "CSV UTF-8", or name its encoding, as in --encoding windows-1252`)

// A Decoder turns rows into records.
type Decoder struct {
	// Separator is tried first. Commas, semicolons, tabs and bars are all recognised.
	Separator rune
	// KeyFields, if set, names the columns that make the key, and the value is the whole row as
	// a JSON object of strings. Otherwise the columns are an export's, of which key and value will do.
	KeyFields []string

	// Skipped counts the rows above the header, and repeats of it.
	Skipped int64

	header
	columns    []int    // where each key field, or else each column of an export, is; or -1
	members    [][]byte // each column's name as JSON, with its colon
	key, value []byte   // scratch
	unfinished int      // exports whose header has come, and not their last row
}

// Unfinished reports whether the rows were an export's, without its last.
func (d *Decoder) Unfinished() bool { return d.unfinished > 0 }

// Each lends the record of each row in text to visit, until the first error.
func (d *Decoder) Each(text io.Reader, visit func(line int64, r jsonl.Record) error) error {
	body, line, err := d.readHeader(text)
	if err != nil {
		return err
	}
	var unparsed bytes.Buffer
	reader, again := d.newReader(io.TeeReader(body, &unparsed), false), bufio.NewReader(nil)
	for {
		start := reader.InputOffset()
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		raw := unparsed.Next(int(reader.InputOffset() - start))
		row := bytes.TrimLeft(raw, "\r\n")
		line += countLines(raw[:len(raw)-len(row)])
		// A quote inside a cell, as in 5" or {"a":1}, can only be data. But lazy quotes throughout
		// would let one that is never closed swallow the rest of the file.
		if errors.Is(err, csv.ErrBareQuote) {
			again.Reset(bytes.NewReader(row))
			cells, err = d.newReader(again, true).Read()
		}
		switch {
		case errors.Is(err, csv.ErrQuote):
			err = errors.New(`a cell starts with a quote, and does not end with one: the file was cut short, or a quote inside needs doubling, as in ""`)
		case err != nil:
		case !utf8.Valid(row):
			err = errEncoding
		case isBlank(cells):
		case d.repeatsHeader(cells):
			d.Skipped++
			d.expectLastRow()
		default:
			var r jsonl.Record
			if r, err = d.decode(cells); err == nil {
				err = visit(line, r)
			}
		}
		if err != nil {
			return &lines.Error{Line: line, Err: err}
		}
		line += countLines(row)
	}
}

func countLines(text []byte) int64 { return int64(bytes.Count(text, []byte("\n"))) }

// readHeader returns what follows the header, and the line that it starts on.
func (d *Decoder) readHeader(text io.Reader) (body io.Reader, line int64, err error) {
	head, err := io.ReadAll(io.LimitReader(text, headBytes))
	if err != nil {
		return nil, 0, err
	}
	// A spreadsheet's "Macintosh" CSV ends its lines with a carriage return alone.
	if i := bytes.IndexAny(head, "\r\n"); i >= 0 && head[i] == '\r' && !bytes.Contains(head, []byte("\r\n")) {
		head, text = bytes.ReplaceAll(head, []byte("\r"), []byte("\n")), returnsToNewlines{text}
	}
	wanted := d.KeyFields
	if wanted == nil {
		wanted = exportColumns[:expiresColumn]
	}
	if d.header, err = findHeader(head, d.Separator, wanted); err != nil {
		return nil, 0, err
	}
	d.Skipped, line = d.rowsAbove, countLines(head[:d.end])+1
	return io.MultiReader(bytes.NewReader(head[d.end:]), text), line, d.planColumns()
}

type returnsToNewlines struct{ io.Reader }

func (r returnsToNewlines) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

// repeatsHeader finds where files were joined. In a narrow file such a row may well be data.
func (d *Decoder) repeatsHeader(cells []string) bool {
	return len(d.names) > 2 && slices.EqualFunc(cells, d.names, func(cell, name string) bool {
		return strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff")) == name
	})
}
