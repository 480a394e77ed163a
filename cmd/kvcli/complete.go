package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

const maxKeyCompletions = 40

// complete offers replacements for the word that ends at rune pos of line.
func (s *session) complete(line string, pos int) (head string, choices []string, tail string) {
	head, tail = string([]rune(line)[:pos]), string([]rune(line)[pos:])
	// The mark, which nobody types, starts a word after a space, and otherwise extends the last one.
	const mark = "\uffff"
	before, err := words.Split(nil, head+mark)
	if err != nil && !errors.Is(err, words.ErrOpenQuote) || len(before) == 0 {
		return head, nil, tail
	}
	before, word := before[:len(before)-1], before[len(before)-1]
	var marked bool
	if word.Text, marked = strings.CutSuffix(word.Text, mark); !marked { // it is in a comment
		return head, nil, tail
	}

	var cmd *command
	if len(before) > 0 {
		if cmd = findCommand(strings.ToLower(before[0].Text)); cmd == nil {
			return head, nil, tail
		}
	}
	switch {
	case cmd == nil:
		choices = withPrefix(commandNames(), word.Text)
	case word.IsFlag():
		for _, name := range withPrefix(slices.Concat(cmd.flags, commonFlags), word.Text[2:]) {
			choices = append(choices, "--"+name)
		}
	default:
		choices = quoteAlike(s.candidates(cmd, s.paramAfter(cmd, before[1:]), word.Text), word.Literal)
	}
	if len(choices) == 1 && tail == "" && !strings.HasSuffix(choices[0], string(filepath.Separator)) {
		choices[0] += " "
	}
	return head[:word.Offset], choices, tail
}

// paramAfter names what cmd expects after the given words, such as KEY.
func (s *session) paramAfter(cmd *command, typed []words.Word) string {
	args, flagValue := 0, ""
	for _, word := range typed {
		switch {
		case word.IsFlag():
			if flag := s.parser.flags.Lookup(word.Text[2:]); flag != nil {
				flagValue, _ = pflag.UnquoteUsage(flag)
			}
		case flagValue != "":
			flagValue = ""
		default:
			args++
		}
	}
	if _, most := cmd.arity(); flagValue != "" || args >= most {
		return flagValue
	}
	param := strings.Trim(cmd.params[min(args, len(cmd.params)-1)], "[].")
	if cmd.name == "inspect" {
		return "STORE-FILE"
	}
	return param
}

func (s *session) candidates(cmd *command, param, prefix string) []string {
	switch param {
	case "KEY", "PREFIX", "FROM", "TO", "PATTERN":
		return s.keysWithPrefix(prefix)
	case "FORMAT":
		return withPrefix(slices.Clone(cmd.formats), prefix)
	case "COMMAND":
		return withPrefix(commandNames(), prefix)
	case "STORE-FILE":
		if names := pathsWithPrefix(s.store.dir, prefix); len(names) > 0 {
			return names
		}
		param = "FILE"
	}
	if isPathParam(param) {
		return pathsWithPrefix(".", prefix)
	}
	return nil
}

func withPrefix(names []string, prefix string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// keysWithPrefix returns the first matches and the very last. The editor inserts what
// all choices share, which is then what all matching keys share.
func (s *session) keysWithPrefix(prefix string) (keys []string) {
	r, err := s.store.reader()
	if err != nil {
		return nil // the command itself will report it
	}
	matches := sift.Prefix([]byte(prefix))
	for info, err := range r.List(matches) {
		if err != nil {
			return nil
		}
		if keys = append(keys, string(info.Key)); len(keys) == maxKeyCompletions {
			for last, err := range r.ScanBackward(matches) {
				if err == nil {
					keys[len(keys)-1] = string(last.Key)
				}
				break
			}
			break
		}
	}
	return keys
}

func pathsWithPrefix(base, prefix string) (paths []string) {
	dir, _ := filepath.Split(prefix)
	if filepath.IsAbs(expandHome(dir)) {
		base = ""
	}
	entries, _ := os.ReadDir(filepath.Join(base, expandHome(dir))) // nothing to offer if it fails
	for _, entry := range entries {
		path := dir + entry.Name()
		if entry.IsDir() {
			path += string(filepath.Separator)
		}
		paths = append(paths, path)
	}
	return withPrefix(paths, prefix)
}

// quoteAlike quotes all texts if any needs it, so that they keep their common prefix.
func quoteAlike(texts []string, quote bool) []string {
	if quote || slices.ContainsFunc(texts, func(text string) bool { return words.Quote([]byte(text)) != text }) {
		for i, text := range texts {
			texts[i] = strconv.Quote(text)
		}
	}
	return texts
}
