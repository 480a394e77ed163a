package sheet

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
)

// planColumns checks the header, and finds the columns that matter.
func (d *Decoder) planColumns() error {
	wanted := d.KeyFields
	if wanted == nil {
		wanted = exportColumns[:]
	}
	for _, name := range wanted {
		d.columns = append(d.columns, d.index(name))
	}
	for i, name := range d.names {
		switch {
		case name == "":
			name = fmt.Sprintf("column %d", i+1)
		case slices.Index(d.names, name) < i:
			return fmt.Errorf("the header has two columns named %q", name)
		case d.KeyFields == nil && !slices.Contains(d.columns, i):
			return fmt.Errorf(`unexpected column %q: rows hold "key", "value" and "expires"; for rows of your own, use --key COLUMN`, name)
		}
		quoted, err := jsontext.AppendQuote(nil, name)
		if err != nil {
			return err
		}
		d.members = append(d.members, append(quoted, ':'))
	}
	d.expectLastRow()
	return nil
}

// expectLastRow follows a header.
func (d *Decoder) expectLastRow() {
	if d.KeyFields == nil && d.columns[lastColumn] >= 0 {
		d.unfinished++
	}
}

func (d *Decoder) decode(cells []string) (jsonl.Record, error) {
	if len(cells) > len(d.names) {
		return jsonl.Record{}, fmt.Errorf("the row has more cells than the header's %d: a cell that holds %q needs quotes around it", len(d.names), d.separator)
	} else if filled(d.names[len(cells):]) > 0 {
		return jsonl.Record{}, fmt.Errorf("the row has %d of the header's %d cells: the file was cut short, or this is a note to remove", len(cells), len(d.names))
	}
	for i, cell := range cells {
		if strings.HasPrefix(cell, "'") && isFormula(cell) {
			cells[i] = cell[1:]
		}
	}
	if d.KeyFields != nil {
		return d.decodeDocument(cells)
	}
	return d.decodeEntry(cells)
}

// decodeDocument keeps every cell a string, since 007, 1.10 and 1,234 would be guesses as numbers.
func (d *Decoder) decodeDocument(cells []string) (jsonl.Record, error) {
	d.key, d.value = d.key[:0], append(d.value[:0], '{')
	for i, column := range d.columns {
		part := strings.TrimSpace(cells[column])
		if part == "" {
			return jsonl.Record{}, fmt.Errorf("the key's column %q is empty", d.names[column])
		}
		if i > 0 {
			d.key = append(d.key, jsonl.KeySeparator)
		}
		d.key = append(d.key, part...)
	}
	for i, cell := range cells {
		if cell != "" || d.names[i] != "" {
			d.value, _ = jsontext.AppendQuote(append(d.value, d.members[i]...), cell) // Only invalid text is an error.
			d.value = append(d.value, ',')
		}
	}
	d.value[len(d.value)-1] = '}'
	return jsonl.Record{Key: d.key, Value: d.value}, nil
}

func (d *Decoder) decodeEntry(cells []string) (r jsonl.Record, err error) {
	var row [len(exportColumns)]string
	for i, cell := range cells {
		if column := slices.Index(d.columns, i); column >= 0 {
			row[column] = cell
		} else if cell != "" {
			return r, fmt.Errorf("cell %d has no name in the header", i+1)
		}
	}
	if row[keyColumn] == "" && !strings.Contains(row[base64Column], "key") {
		return r, fmt.Errorf("the key's column %q is empty", d.names[d.columns[keyColumn]])
	}
	d.key, d.value = append(d.key[:0], row[keyColumn]...), append(d.value[:0], row[valueColumn]...)
	for name := range strings.FieldsSeq(row[base64Column]) {
		switch name {
		case "key":
			d.key, err = base64.StdEncoding.DecodeString(row[keyColumn])
		case "value":
			d.value, err = base64.StdEncoding.DecodeString(row[valueColumn])
		default:
			return r, fmt.Errorf(`column "base64" names the encoded cells, key or value, and not %.40q`, name)
		}
		if err != nil {
			return r, fmt.Errorf("column %q: %w", name, err)
		}
	}
	if expires := strings.TrimSpace(row[expiresColumn]); expires != "" {
		if r.Expires, err = jsonl.ParseExpiry(expires); err != nil {
			return r, fmt.Errorf(`column "expires": %w`, err)
		}
	}
	if row[lastColumn] != "" {
		d.unfinished--
	}
	r.Key, r.Value = d.key, d.value
	return r, nil
}
