package main

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// commandHelp is a command's help as JSON.
type commandHelp struct {
	Name    string   `json:"name"`
	Usage   string   `json:"usage"`
	Flags   []string `json:"flags,omitempty"`
	Summary string   `json:"summary"`
	Example string   `json:"example"`
}

func (c *command) help() commandHelp {
	return commandHelp{c.name, c.usage(), c.flags, c.summary, c.example}
}

func (s *session) help(c *call) error {
	if len(c.args) > 0 {
		cmd, err := lookUp(c.args[0])
		if err != nil {
			return err
		}
		return s.describe(cmd)
	}
	var all []commandHelp
	for _, name := range commandNames() {
		all = append(all, findCommand(name).help())
	}
	return report(s, all, s.listCommands)
}

func (s *session) listCommands() {
	if s.mode == modeSingle {
		s.printf(`kvcli reads, writes and explains a sift store.

  kvcli DIR              an interactive shell
  kvcli DIR COMMAND ...  one command
  kvcli DIR < SCRIPT     a command on each line

`)
	}
	for _, group := range commandTable {
		s.printf("%s\n", bold(group.title))
		for _, cmd := range group.commands {
			s.printf("  %-21s %s\n", cmd.usage(), cmd.summary)
		}
	}
	if s.mode == modeSingle {
		s.printf("%s\n", bold("Flags"))
		s.listFlags(slices.Concat([]string{"json"}, processFlags))
		s.printf("\nExit codes: 0 done, 1 absent key, 2 usage, 3 locked, 4 corrupt, 5 anything else.\n")
	} else {
		s.printf("\nQuote 'literal text' or \"text with escapes\\n\\x00\". Add --json for JSON.\n")
	}
	s.printf("help COMMAND gives its flags and an example.\n")
}

func (s *session) describe(cmd *command) error {
	return report(s, cmd.help(), func() {
		s.printf("%s: %s\n", bold(cmd.usage()), cmd.summary)
		if cmd.detail != "" {
			s.printf("%s\n", strings.ReplaceAll(cmd.detail, ". ", ".\n"))
		}
		s.listFlags(cmd.flags)
		if cmd.formats != nil {
			s.printf("FORMAT is one of %s.\n", strings.Join(cmd.formats, ", "))
		}
		s.printf("Example: %s\n", cyan(cmd.example))
	})
}

func (s *session) listFlags(names []string) {
	for _, name := range names {
		value, usage := pflag.UnquoteUsage(s.parser.flags.Lookup(name))
		s.printf("  %-21s %s\n", "--"+name+" "+value, usage)
	}
}
