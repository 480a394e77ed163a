// Package jsonl converts between entries and JSON Lines, losslessly:
//
//	{"key":"user:1","value":"Ada"}
//	{"key_base64":"/wA=","value":"","expires":"2030-01-02T03:04:05.5Z"}
//
// Bytes that are not UTF-8 go in a field whose name ends in _base64. Unprintable
// characters are escaped, since any file or pipe may end up on a terminal.
package jsonl

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A Record is what one line holds. A zero Expires is never.
type Record struct {
	Key, Value []byte
	Expires    time.Time
}

const lineEnd = "}\n"

// Append appends r as one line.
func Append(dst []byte, r Record) []byte {
	dst = AppendField(append(dst, '{'), "key", r.Key)
	dst = AppendField(append(dst, ','), "value", r.Value)
	return append(AppendExpiry(dst, r.Expires), lineEnd...)
}

// AppendExpiry appends a comma and the expires field, unless the time is zero.
func AppendExpiry(dst []byte, expires time.Time) []byte {
	if expires.IsZero() {
		return dst
	}
	dst = append(dst, `,"expires":"`...)
	return append(expires.UTC().AppendFormat(dst, time.RFC3339Nano), '"')
}

// AppendField appends "name":"text", or "name_base64":"..." if b is not text.
func AppendField(dst []byte, name string, b []byte) []byte {
	dst = append(append(dst, '"'), name...)
	if utf8.Valid(b) {
		start := len(dst)
		dst, _ = jsontext.AppendQuote(append(dst, `":`...), b) // Only invalid text is an error.
		return EscapeUnprintable(dst, start)
	}
	dst = append(dst, `_base64":"`...)
	return append(base64.StdEncoding.AppendEncode(dst, b), '"')
}

// EscapeUnprintable rewrites json from start on, keeping its meaning. JSON itself allows
// DEL, C1 controls and direction overrides inside strings.
func EscapeUnprintable(json []byte, start int) []byte {
	for start < len(json) && json[start] <= '~' {
		start++
	}
	out := json[:start]
	for _, r := range string(json[start:]) { // a copy, as out overwrites it
		if r < ' ' || strconv.IsPrint(r) { // the former can only be layout
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
