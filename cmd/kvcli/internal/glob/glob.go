// Package glob matches keys against patterns. A * is any run of characters, a ? is any one,
// [a-z] and [^a-z] are sets, and a backslash makes the next character literal. Unlike in
// a file name, a slash is not special.
package glob

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"
)

// A Pattern matches whole keys.
type Pattern struct {
	// literals is the text between the wildcards. Looking for it is far quicker than the expression.
	literals [][]byte
	// expression is nil if every wildcard is a *, as the literals then decide.
	expression *regexp.Regexp
}

var (
	token    = regexp.MustCompile(`(?s)\[(?:\\.|[^\\\]])+\]|\\.|.`)
	escaped  = regexp.MustCompile(`(?s)\\.|\[`)
	errLoose = errors.New(`a [ has no ], or a \ ends the pattern; write them as \[ and \\`)
)

// Compile parses a pattern.
func Compile(pattern string) (*Pattern, error) {
	if !utf8.ValidString(pattern) {
		return nil, errors.New("a pattern is UTF-8; ? stands for any other byte")
	}
	p, source, onlyStars := &Pattern{literals: [][]byte{nil}}, `(?s)\A`, true
	for _, t := range token.FindAllString(pattern, -1) {
		switch {
		case t == "[" || t == `\`:
			return nil, errLoose
		case t == "*":
			source += ".*"
		case t == "?":
			source, onlyStars = source+".", false
		case t[0] == '[':
			source, onlyStars = source+set(t), false
		default:
			char, last := strings.TrimPrefix(t, `\`), &p.literals[len(p.literals)-1]
			source, *last = source+regexp.QuoteMeta(char), append(*last, char...)
			continue
		}
		p.literals = append(p.literals, nil)
	}
	if onlyStars {
		return p, nil
	}
	var err error
	p.expression, err = regexp.Compile(source + `\z`)
	return p, err
}

// set translates a set in brackets.
func set(t string) string {
	members := escaped.ReplaceAllStringFunc(t[1:], func(member string) string {
		return strings.ReplaceAll(regexp.QuoteMeta(strings.TrimPrefix(member, `\`)), "-", `\-`)
	})
	if rest, ok := strings.CutPrefix(members, "!"); ok && t[1] == '!' {
		members = "^" + rest
	}
	return "[" + members
}

// Prefix returns what every match starts with.
func (p *Pattern) Prefix() []byte { return p.literals[0] }

// Match reports whether all of key fits the pattern.
func (p *Pattern) Match(key []byte) bool {
	last := len(p.literals) - 1
	rest, ok := bytes.CutPrefix(key, p.literals[0])
	if !ok || last == 0 {
		return ok && len(rest) == 0
	}
	rest, ok = bytes.CutSuffix(rest, p.literals[last])
	for i := 1; ok && i < last; i++ {
		_, rest, ok = bytes.Cut(rest, p.literals[i])
	}
	return ok && (p.expression == nil || p.expression.Match(key))
}
