package main

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var transferFormats = []string{"jsonl", "csv", "tsv"}

// separator returns what parts the cells of the file, by --format or else by its name. It is 0 for JSON Lines.
func (c *call) separator(path string) rune {
	format := c.format
	if format == "" {
		format = strings.TrimPrefix(filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz")), ".")
	}
	return map[string]rune{"csv": ',', "tsv": '\t', "tab": '\t'}[format]
}

// addKeyFields reads a --key. A name with a comma in it is quoted as in CSV.
func (o *options) addKeyFields(text string) error {
	names, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil || slices.Contains(names, "") {
		return errors.New("want a field's name, or several with commas between")
	}
	o.keyFields = append(o.keyFields, names...)
	return nil
}

func parseEncoding(name string) (encoding.Encoding, error) {
	found, err := htmlindex.Get(name)
	if err != nil {
		return nil, errors.New("want an encoding such as windows-1252, shift_jis or utf-16le")
	}
	if found == unicode.UTF8 { // Its decoder would hide bad bytes.
		return nil, nil //nolint:nilnil // No decoding is needed.
	}
	return found, nil
}

// text unpacks and decodes a file to import.
func (c *call) text(file io.Reader) io.Reader {
	var text io.Reader = &unpacker{file: file}
	if c.encoding != nil {
		text = transform.NewReader(text, unicode.BOMOverride(c.encoding.NewDecoder()))
	}
	return text
}

// An unpacker undoes gzip, which it knows by the first bytes. It looks at them only in Read,
// where a wait for a pipe can be interrupted.
type unpacker struct {
	file     io.Reader
	contents io.Reader
}

func (u *unpacker) Read(p []byte) (n int, err error) {
	if u.contents == nil {
		u.contents, err = unpack(bufio.NewReaderSize(u.file, 64<<10))
	}
	if err == nil {
		n, err = u.contents.Read(p)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the gzip file was cut short")
	}
	return n, err
}

func unpack(file *bufio.Reader) (io.Reader, error) {
	start, err := file.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		unpacked, err := gzip.NewReader(file)
		if err != nil {
			return nil, err
		}
		return unpacked, nil
	case string(start) == "PK\x03\x04" || string(start) == "\xd0\xcf\x11\xe0":
		return nil, errors.New("this is a workbook or a zip archive: save the sheet as CSV, or unpack it")
	}
	return file, nil
}
