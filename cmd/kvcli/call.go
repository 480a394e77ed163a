package main

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
	"github.com/siftkv/sift/internal/base"
)

// A call is one parsed command line.
type call struct {
	ctx   context.Context
	args  []string
	given []string // the flags' names
	// fromHash is the words from the first # that is neither quoted nor after --.
	fromHash []words.Word
	options
}

// A parser reuses one call, as a script may have millions of lines.
type parser struct {
	call  call
	flags *pflag.FlagSet
}

func newParser() *parser {
	p := new(parser)
	p.flags = defineFlags(&p.call.options)
	return p
}

// parse sorts words into flags and arguments. The call lasts until the next parse.
// pflag's own loop would take -5, or a quoted "--x", for a flag.
func (p *parser) parse(line []words.Word, defaults options) (*call, error) {
	c := &p.call
	*c = call{args: c.args[:0], given: c.given[:0], options: defaults}
	flagsEnded := false
	for i := 0; i < len(line); i++ {
		word := line[i]
		switch {
		case word.Text == "-h" && len(c.args) == 0:
			c.help = true
		case flagsEnded || !word.IsFlag():
			c.args = append(c.args, word.Text)
			// DIR is a path, and a line's first word is its command.
			if c.fromHash == nil && len(c.args) > 1 && !flagsEnded && !word.Literal && strings.Contains(word.Text, "#") {
				c.fromHash = line[i:]
			}
		case word.Text == "--":
			flagsEnded = true
		default:
			used, err := p.setFlag(word.Text[2:], line[i+1:])
			if err != nil {
				return c, err
			}
			i += used
		}
	}
	if c.escapes {
		return c, c.unescape()
	}
	return c, nil
}

// setFlag handles "name" or "name=value", and returns how many following words it used.
func (p *parser) setFlag(text string, following []words.Word) (used int, err error) {
	name, value, hasValue := strings.Cut(text, "=")
	flag := p.flags.Lookup(name)
	switch {
	case flag == nil:
		var names []string
		p.flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		if guess := closest(name, names); guess != "" {
			return 0, usagef("unknown flag --%s; did you mean --%s?", name, guess)
		}
		return 0, usagef("unknown flag --%s; if it is data, put -- before it", name)
	case hasValue:
	case flag.NoOptDefVal != "":
		value = flag.NoOptDefVal
	case len(following) == 0 || following[0].IsFlag():
		return 0, usagef("--%s needs a value", name)
	default:
		value, used = following[0].Text, 1
	}
	if err := flag.Value.Set(value); err != nil {
		return 0, usagef("--%s %s: %w", name, brief([]byte(value)), err)
	}
	p.call.given = append(p.call.given, name)
	return used, nil
}

// unescape serves --escapes. It leaves the first argument alone, which is a path.
func (c *call) unescape() error {
	texts := []*string{&c.prefix, &c.from, &c.to}
	for i := 1; i < len(c.args); i++ {
		texts = append(texts, &c.args[i])
	}
	for _, text := range texts {
		var err error
		if *text, err = words.Unescape(*text); err != nil {
			return usageError{err}
		}
	}
	return nil
}

func (c *call) has(flag string) bool { return slices.Contains(c.given, flag) }

// checkFlags accepts the flags of cmd, which is nil when a shell or script starts.
func (c *call) checkFlags(cmd *command) error {
	for _, name := range c.given {
		switch {
		case slices.Contains(commonFlags, name) || isProcessFlag(name):
		case cmd == nil:
			return usagef("--%s needs a command", name)
		case !slices.Contains(cmd.flags, name):
			return usagef("%s has no --%s; see help %[1]s", cmd.name, name)
		}
	}
	return nil
}

// check compares c's flags and arguments with what cmd takes.
func (c *call) check(cmd *command) error {
	if err := c.checkFlags(cmd); err != nil {
		return err
	}
	if c.has("format") && !slices.Contains(cmd.formats, c.format) {
		return usagef("--format %s: want one of %s", brief([]byte(c.format)), strings.Join(cmd.formats, ", "))
	}
	least, most := cmd.arity()
	if c.mayHoldComment(most) {
		return usagef("the words after %s could be data or a comment: leave a comment out, or put -- before data", brief([]byte(c.fromHash[0].Text)))
	}
	if len(c.args) < least {
		return usagef("usage: %s, as in: %s", cmd.usage(), cmd.example)
	}
	if len(c.args) <= most {
		return nil
	}
	extra, hint := c.args[most], "see help "+cmd.name
	switch {
	case slices.ContainsFunc(c.args, func(arg string) bool { return len(arg) > 1 && arg[0] == '-' && slices.Contains(cmd.flags, arg[1:]) }):
		hint = "flags start with two dashes"
	case most > 0:
		hint = "put quotes around text with spaces"
	case slices.Contains(cmd.flags, "from"):
		hint = "choose keys with --prefix, --from and --to"
	}
	return usagef("unexpected %s after %s; %s", brief([]byte(extra)), cmd.usage(), hint)
}

// expandPaths resolves ~ in what names a file, and never in a key or value.
func (c *call) expandPaths(cmd *command) {
	c.file = expandHome(c.file)
	if len(c.args) > 0 && isPathParam(strings.Trim(cmd.params[0], "[]")) {
		c.args[0] = expandHome(c.args[0])
	}
}

func isPathParam(param string) bool { return param == "FILE" || param == "DST" || param == "REPO" }

// atMostOne refuses flags that exclude each other.
func (c *call) atMostOne(flags ...string) error {
	flags = slices.DeleteFunc(flags, func(name string) bool { return !c.has(name) && (name != "json" || !c.json) })
	if len(flags) > 1 {
		return usagef("--%s and --%s do not go together", flags[0], flags[1])
	}
	return nil
}

// mayHoldComment finds what words.Split cannot. Some shells pass a comment on as arguments.
// And a command that takes any number of keys would act on all of "old#keep admin".
func (c *call) mayHoldComment(mostArgs int) bool {
	if len(c.fromHash) < 2 {
		return false
	}
	isPlainWord := func(w words.Word) bool { return !w.IsFlag() && !strings.Contains(w.Text, "#") }
	return c.fromHash[0].Text == "#" || mostArgs == math.MaxInt && slices.ContainsFunc(c.fromHash, isPlainWord)
}

// keyRange returns the keys that --prefix, --from, --to and the start of --match all allow.
func (c *call) keyRange() (sift.Range, error) {
	if c.to != "" && c.from > c.to {
		return sift.Range{}, usageError{errors.New("--from is after --to; they keep their order under --reverse too")}
	}
	r := base.Range{Start: []byte(c.from), End: []byte(c.to)}.Intersect(base.Prefix([]byte(c.prefix)))
	if c.match != nil {
		r = r.Intersect(base.Prefix(c.match.Prefix()))
	}
	if r.Empty() {
		r.Start = r.End
	}
	return sift.Range(r), nil
}
