package jsonl

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

const lineRule = "but JSON Lines has one whole {...} on each line"

// KeySeparator joins the fields of a key that has several.
const KeySeparator = ':'

// A Decoder turns lines into records. The zero Decoder reads what Append writes.
type Decoder struct {
	// KeyFields, if set, names the fields that make the key, and the whole line is the
	// value. Dots lead into nested objects.
	KeyFields []string

	unfinished int // exports whose first line has come, and not their last

	json             jsontext.Decoder
	input            bytes.Buffer
	name, key, value []byte // scratch
}

// Unfinished reports whether the lines so far hold the start of an export, but not its end.
func (d *Decoder) Unfinished() bool { return d.unfinished > 0 }

func (d *Decoder) rewind(line []byte) {
	d.input = *bytes.NewBuffer(line) // jsontext reads a Buffer in place
	d.json.Reset(&d.input)
}

// Decode parses one line. The record is valid until line changes or the next call.
func (d *Decoder) Decode(line []byte) (Record, error) {
	d.rewind(line)
	if kind := d.json.PeekKind(); kind == '[' {
		return Record{}, errors.New("an array, " + lineRule + "; jq -c '.[]' converts it")
	} else if kind != '{' {
		return Record{}, errors.New("not a JSON object, " + lineRule + "; for a spreadsheet's file, add --format csv")
	}
	decode := d.decodeRecord
	if d.KeyFields != nil {
		decode = d.decodeDocument
	}
	r, err := decode(line)
	if err != nil {
		return Record{}, describe(err)
	}
	if end := d.json.InputOffset(); len(bytes.TrimSpace(line[end:])) > 0 {
		return Record{}, fmt.Errorf("text follows the object, at byte %d, %s, and lines end in LF or CRLF", end+1, lineRule)
	}
	return r, nil
}

func describe(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the line ends inside its object, " + lineRule + ": it was cut short, or is indented")
	}
	return fmt.Errorf("bad JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
}

// members reads an object, and calls read to consume the value of each member.
func (d *Decoder) members(read func(name []byte) error) error {
	if _, err := d.json.ReadToken(); err != nil {
		return err
	}
	for d.json.PeekKind() != '}' {
		quoted, err := d.json.ReadValue()
		if err != nil {
			return err
		}
		if d.name, err = jsontext.AppendUnquote(d.name[:0], quoted); err != nil {
			return err
		}
		if err := read(d.name); err != nil {
			return err
		}
	}
	_, err := d.json.ReadToken()
	return err
}

func (d *Decoder) decodeRecord([]byte) (r Record, err error) {
	var keys, values int
	err = d.members(func(name []byte) error {
		v, err := d.json.ReadValue()
		if err != nil {
			return err
		}
		switch string(name) {
		case "key":
			keys++
			d.key, err = appendKey(d.key[:0], v)
		case "key_base64":
			keys++
			d.key, err = appendBase64(d.key[:0], v)
		case "value":
			values++
			d.value, err = appendValue(d.value[:0], v)
		case "value_base64":
			values++
			d.value, err = appendBase64(d.value[:0], v)
		case "expires":
			r.Expires, err = parseExpiry(v)
		case "first":
			d.unfinished++
			err = checkMark(v)
		case "last":
			d.unfinished--
			err = checkMark(v)
		default:
			return fmt.Errorf(`unexpected field %q: lines hold "key", "value" and "expires"; for lines of your own, use --key FIELD`, name)
		}
		if err != nil {
			return fmt.Errorf("field %q: %w", name, err)
		}
		return nil
	})
	switch {
	case err != nil:
	case keys != 1:
		err = errors.New(`exactly one of "key" and "key_base64" is needed`)
	case values != 1:
		err = errors.New(`exactly one of "value" and "value_base64" is needed`)
	}
	r.Key, r.Value = d.key, d.value
	return r, err
}

func checkMark(v jsontext.Value) error {
	if v.Kind() != 't' {
		return errors.New("it marks an end of an export, and is true; for lines of your own, use --key FIELD")
	}
	return nil
}

func (d *Decoder) decodeDocument(line []byte) (Record, error) {
	d.key = d.key[:0]
	for i, field := range d.KeyFields {
		if i > 0 {
			d.key = append(d.key, KeySeparator)
			d.rewind(line)
		}
		switch found, err := d.findKey(field, field); {
		case err != nil:
			return Record{}, err
		case found == 0:
			return Record{}, fmt.Errorf("no field %q", field)
		case found > 1:
			return Record{}, fmt.Errorf("more than one field matches %q", field)
		}
	}
	return Record{Key: d.key, Value: line}, nil
}

// findKey reads an object, adds the members at path to the key, and counts them. The path is the end of field.
func (d *Decoder) findKey(field, path string) (found int, err error) {
	err = d.members(func(name []byte) error {
		rest, isPrefix := strings.CutPrefix(path, string(name))
		if isPrefix && strings.HasPrefix(rest, ".") && d.json.PeekKind() == '{' {
			n, err := d.findKey(field, rest[1:])
			found += n
			return err
		}
		v, err := d.json.ReadValue()
		if err != nil || !isPrefix || rest != "" {
			return err
		}
		found++
		if d.key, err = appendKey(d.key, v); err != nil {
			return fmt.Errorf("field %q: %w", field, err)
		}
		return nil
	})
	return found, err
}

// appendKey takes a number as it is written, so that long identifiers lose no digit.
func appendKey(dst []byte, v jsontext.Value) ([]byte, error) {
	if kind := v.Kind(); kind != '"' && kind != '0' {
		return dst, fmt.Errorf("a key is a string or a number, not %.40s", v)
	}
	return appendValue(dst, v)
}

// appendValue takes a string's text, and any other value's JSON.
func appendValue(dst []byte, v jsontext.Value) ([]byte, error) {
	switch v.Kind() {
	case '"':
		return jsontext.AppendUnquote(dst, v)
	case 'n':
		return dst, errors.New(`null cannot be stored: use "" for an empty value`)
	}
	return append(dst, v...), nil
}

func appendBase64(dst []byte, v jsontext.Value) ([]byte, error) {
	text, err := jsontext.AppendUnquote(nil, v)
	if err != nil {
		return dst, fmt.Errorf("%.40s is not a string", v)
	}
	return base64.StdEncoding.AppendDecode(dst, text)
}

// expiryLayouts are RFC 3339 and its spellings by strftime and databases. A time without
// a zone would be a guess.
var expiryLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"}

func parseExpiry(v jsontext.Value) (time.Time, error) {
	if v.Kind() == 'n' {
		return time.Time{}, nil
	}
	text, err := jsontext.AppendUnquote(nil, v)
	if err != nil {
		text = v
	}
	return ParseExpiry(string(text))
}

// ParseExpiry reads a time that has a zone.
func ParseExpiry(text string) (time.Time, error) {
	for _, layout := range expiryLayouts {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf(`%.40q is not a time with a zone, like "2030-01-02T15:04:05Z"`, text)
}
