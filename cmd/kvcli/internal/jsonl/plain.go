package jsonl

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

// decodePlain reads the commonest line in place: a key, then a value, with no escapes.
// Parsing such lines in full would cost nearly as much as storing them. It leaves any
// other line, and so every error, to the general decoder.
func decodePlain(line []byte) (r Record, ok bool) {
	if r.Key, line, ok = cutPlainMember(line, `{`, `"key":`); !ok {
		return r, false
	}
	r.Value, line, ok = cutPlainMember(line, `,`, `"value":`)
	return r, ok && string(line) == "}"
}

// cutPlainMember allows one space before and after the name, as Python writes.
func cutPlainMember(line []byte, opener, name string) (text, rest []byte, ok bool) {
	for _, token := range [...]string{opener, name, `"`} {
		if len(line) > 0 && line[0] == ' ' {
			line = line[1:]
		}
		if len(line) < len(token) || string(line[:len(token)]) != token {
			return nil, nil, false
		}
		line = line[len(token):]
	}
	end := bytes.IndexByte(line, '"')
	if end < 0 {
		return nil, nil, false
	}
	text = line[:end]
	return text, line[end+1:], bytes.IndexByte(text, '\\') < 0 && !hasControl(text) && utf8.Valid(text)
}

func hasControl(text []byte) bool {
	const eachByte = 0x0101010101010101
	for ; len(text) >= 8; text = text[8:] {
		// Only a byte below the space gains a top bit when the space is subtracted.
		if word := binary.LittleEndian.Uint64(text); (word-eachByte*' ')&^word&(eachByte*0x80) != 0 {
			return true
		}
	}
	for _, c := range text {
		if c < ' ' {
			return true
		}
	}
	return false
}
