// Package words is kvcli's syntax: it splits a line into words, and quotes any bytes
// so that they are safe on a terminal and split back into themselves.
//
// A quote is special only at the start of a word, or straight after "--flag=". So it's,
// C:\temp and {"a":1} stand for themselves. Single quotes hold literal text, and double
// quotes take Go's escapes.
//
// A # that stands alone, or starts the line, begins a comment. One at either end of a
// bare word could be a comment or data, and is refused where the two would differ.
package words

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ErrOpenQuote means that a line ended inside quotes.
var ErrOpenQuote = errors.New("no closing quote")

// A Word is one word of a line, with its quotes and escapes resolved.
type Word struct {
	Text    string
	Literal bool // it began with a quote, so it is data even if it looks like a flag
	Offset  int  // where it begins in the line, in bytes
}

// IsFlag reports whether the word is a flag. One dash does not make one: -5 is data.
func (w Word) IsFlag() bool { return !w.Literal && strings.HasPrefix(w.Text, "--") }

// Split appends the words of line to dst. A comment has none.
// With ErrOpenQuote, the last word is the unfinished one.
func Split(dst []Word, line string) ([]Word, error) {
	if err := checkText(line); err != nil {
		return dst, err
	}
	i := skipBlanks(line, 0)
	if strings.HasPrefix(line[i:], "#") {
		return dst, nil
	}
	for i < len(line) {
		word, end, err := next(line, i)
		typed := line[i:end]
		if typed == "#" {
			break
		}
		dst = append(dst, word)
		if err != nil {
			return dst, err
		}
		i = skipBlanks(line, end)
		if typed[0] == '#' || typed[len(typed)-1] == '#' && i < len(line) {
			return dst, fmt.Errorf("%.60s could be data or a comment: quote it, or put spaces around the #", typed)
		}
	}
	return dst, nil
}

// checkText refuses the signs of a file in another encoding, which would otherwise be
// stored as keys that nobody can find.
func checkText(line string) error {
	switch {
	case strings.IndexByte(line, 0) >= 0:
		return errors.New(`a NUL byte: save UTF-16 with a byte-order mark, or write the byte as "\x00"`)
	case strings.IndexByte(line, '\r') >= 0:
		return errors.New(`a carriage return inside the line: end lines with LF or CRLF, or write it as "\r"`)
	case !utf8.ValidString(line):
		return errors.New(`not UTF-8: save the text as UTF-8, or write other bytes like "\xe9"`)
	}
	return nil
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }
func isQuote(c byte) bool { return c == '"' || c == '\'' }

func skipBlanks(line string, i int) int {
	for i < len(line) && isBlank(line[i]) {
		i++
	}
	return i
}

// next reads the word that begins at start, and returns where it ends.
func next(line string, start int) (word Word, end int, err error) {
	// Two searches for one byte are far quicker than one for either.
	bare, _, _ := strings.Cut(line[start:], " ")
	bare, _, _ = strings.Cut(bare, "\t")
	word, end = Word{Text: bare, Literal: isQuote(line[start]), Offset: start}, start+len(bare)
	quote := start
	if word.IsFlag() {
		quote += strings.IndexByte(word.Text, '=') + 1
	}
	if quote == end || !isQuote(line[quote]) {
		return word, end, nil
	}
	text, n, err := unquote(line[quote:])
	word.Text, end = line[start:quote]+text, quote+n
	if err == nil && end < len(line) && !isBlank(line[end]) {
		err = fmt.Errorf(`text follows the closing quote of %s: add a space, or use the other kind of quotes`, line[quote:end])
	}
	return word, end, err
}

// unquote resolves the quoted text at the start of s, and returns its length in s.
func unquote(s string) (text string, n int, err error) {
	quote, end := s[0], 1
	for end < len(s) && s[end] != quote {
		if quote == '"' && s[end] == '\\' && end+1 < len(s) {
			end++
		}
		end++
	}
	text = s[1:end]
	if quote == '"' {
		text, err = Unescape(text)
	}
	if end == len(s) {
		return text, end, ErrOpenQuote
	}
	return text, end + 1, err
}

// Unescape resolves the backslash escapes in s.
func Unescape(s string) (string, error) {
	if !strings.Contains(s, `\`) {
		return s, nil
	}
	out := make([]byte, 0, len(s))
	for {
		i := strings.IndexByte(s, '\\')
		if i < 0 {
			return string(append(out, s...)), nil
		}
		out, s = append(out, s[:i]...), s[i:]
		quote := byte('"')
		if strings.HasPrefix(s, `\'`) {
			quote = '\''
		}
		r, isRune, rest, err := strconv.UnquoteChar(s, quote)
		if err != nil {
			return "", fmt.Errorf(`bad escape %.2s: use \n, \r, \t, \", \\, \xHH or \uHHHH`, s)
		}
		if isRune {
			out = utf8.AppendRune(out, r)
		} else {
			out = append(out, byte(r))
		}
		s = rest
	}
}
