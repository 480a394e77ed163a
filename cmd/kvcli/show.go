package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"

	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

// screenfulColumns is how much of one value a terminal gets, where it has more than a line.
const screenfulColumns = 8 << 10

// appendWord appends b as one printable word.
func (o *options) appendWord(dst, b []byte) []byte {
	if o.hex && len(b) > 0 {
		return hex.AppendEncode(dst, b)
	}
	return words.AppendQuote(dst, b)
}

// appendValue appends a value as the flags ask, cut to so many columns unless that is 0.
func (o *options) appendValue(dst, value []byte, columns int) []byte {
	if o.full {
		columns = 0
	}
	if o.pretty {
		if text, ok := indentJSON(value); ok {
			if columns > 0 && len(text) > screenfulColumns {
				return append(append(dst, firstBytes(text, screenfulColumns)...), faint(cutMark(value))...)
			}
			return append(dst, text...)
		}
	}
	if columns == 0 {
		return o.appendWord(dst, value)
	}
	start := firstBytes(value, utf8.UTFMax*columns) // The rest cannot fit, and may be huge.
	word := string(o.appendWord(nil, start))
	if len(start) == len(value) && runewidth.StringWidth(word) <= columns {
		return append(dst, word...)
	}
	mark := cutMark(value)
	return append(append(dst, runewidth.Truncate(word, columns-runewidth.StringWidth(mark), "")...), faint(mark)...)
}

// cutMark has a space in it, so that a cut value that is pasted back is refused.
func cutMark(value []byte) string { return "… (" + size(int64(len(value))) + ")" }

// firstBytes returns at most n bytes of b, and splits no character.
func firstBytes(b []byte, n int) []byte {
	if len(b) <= n {
		return b
	}
	for least := n - utf8.UTFMax; n > least && !utf8.RuneStart(b[n]); {
		n--
	}
	return b[:n]
}

// indentJSON lays out an object or array. It changes no number, and no field's order.
func indentJSON(value []byte) ([]byte, bool) {
	value = bytes.Trim(value, " \t\r\n")
	var text bytes.Buffer
	if len(value) == 0 || value[0] != '{' && value[0] != '[' || !utf8.Valid(value) || json.Indent(&text, value, "", "  ") != nil {
		return nil, false
	}
	return jsonl.EscapeUnprintable(text.Bytes(), 0), true
}
