package words

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Quote returns b as one printable word, with no more quoting than it needs.
func Quote(b []byte) string { return string(AppendQuote(nil, b)) }

// AppendQuote appends Quote(b) to dst.
func AppendQuote(dst, b []byte) []byte {
	switch {
	case len(b) == 0 || !printable(b):
	case !isQuote(b[0]) && !bytes.HasPrefix(b, []byte("--")) && bytes.IndexByte(b, ' ') < 0 && b[0] != '#' && b[len(b)-1] != '#':
		return append(dst, b...)
	case bytes.ContainsAny(b, `"\`) && bytes.IndexByte(b, '\'') < 0:
		// Single quotes spare JSON a backslash at every turn.
		return append(append(append(dst, '\''), b...), '\'')
	}
	return strconv.AppendQuote(dst, string(b))
}

func printable(b []byte) bool {
	for i, c := range b {
		if c < ' ' || c > '~' {
			return utf8.Valid(b[i:]) && !bytes.ContainsFunc(b[i:], func(r rune) bool { return !strconv.IsPrint(r) })
		}
	}
	return true
}

// Sanitize escapes whatever in a message a terminal would not simply show.
func Sanitize(message string) string {
	var out strings.Builder
	for message != "" {
		_, n := utf8.DecodeRuneInString(message)
		char := message[:n]
		if !printable([]byte(char)) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		out.WriteString(char)
		message = message[n:]
	}
	return out.String()
}
