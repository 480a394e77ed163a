// Kvcli reads, writes and explains a sift store.
//
//	kvcli DIR                 an interactive shell
//	kvcli DIR COMMAND ...     one command
//	kvcli DIR < SCRIPT        a command on each line
//
// Run "kvcli help" for the commands.
package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	s := newSession(os.Stdout, isTerminal(os.Stdout))
	err := s.start(args)
	if closeErr := s.close(); closeErr != nil && !errors.Is(err, closeErr) {
		// The graver failure decides the exit code: writes may be lost.
		s.complain(err)
		err = closeErr
	}
	s.complain(err)
	return exitCode(err)
}

// start takes the directory from the arguments, and picks one of the three modes.
func (s *session) start(args []string) error {
	var line []words.Word
	for _, arg := range args {
		line = append(line, words.Word{Text: arg})
	}
	c, err := s.parser.parse(line, options{})
	s.json = c.json
	switch {
	case err != nil:
		return err
	case c.version:
		return s.version()
	case len(c.args) == 0 && c.help:
		return s.help(c)
	case len(c.args) == 0 || c.args[0] == "":
		return usagef("name the store's directory: kvcli DIR [COMMAND ...]; kvcli help lists the commands")
	}
	if err := s.takeDir(c); err != nil {
		return err
	}
	if len(c.args) == 0 && c.help {
		return s.help(c)
	}
	if len(c.args) == 0 || c.args[0] != "help" {
		if err := s.takeKey(c); err != nil {
			return err
		}
	}
	if len(c.args) > 0 {
		c.ctx, s.store.oneCommand = untilSignal(), true
		if isTerminal(os.Stdin) && isTerminal(os.Stderr) {
			s.ask = askAtTerminal
		}
		return s.finish(c.ctx, s.execute(c))
	}
	if err := c.checkFlags(nil); err != nil {
		return err
	}
	s.defaults = options{json: c.json}
	s.store.mayBeMissing = true
	if isTerminal(os.Stdin) {
		return s.shell()
	}
	ctx := untilSignal()
	return s.finish(ctx, s.script(ctx, os.Stdin))
}

// finish follows a command or script that ended with err. Its writes are complete, so
// an interrupt now only skips the merging.
func (s *session) finish(ctx context.Context, err error) error {
	if err != nil {
		return err
	}
	if err := s.settle(); err != nil {
		return err
	}
	if err := s.mergeAfterLoad(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// takeDir removes DIR from c's arguments, unless the command there needs none.
func (s *session) takeDir(c *call) error {
	dir := c.args[0]
	if strings.HasPrefix(dir, "-") {
		return usagef("flags start with two dashes; see kvcli help (for a store named %s, write ./%[1]s)", dir)
	}
	if cmd := findCommand(dir); cmd != nil {
		_, err := os.Stat(dir)
		switch missing := errors.Is(err, fs.ErrNotExist); {
		// A directory may well be called backups without being a store.
		case cmd.needsNoStore && (missing || len(c.args) == 2 && findCommand(c.args[1]) == nil):
			return nil
		case missing:
			return usagef("the store's directory comes first: kvcli DIR %s (for a store named %s, write ./%[2]s)", cmd.usage(), dir)
		}
	}
	c.args = c.args[1:]
	s.store.dir, s.store.readOnly = expandHome(dir), c.readOnly
	s.store.options.MemoryBytes, s.store.options.MemtableBytes = c.memoryBytes, c.memtableBytes
	return nil
}

// untilSignal ends at the first interrupt, so that finished writes are still synced.
// A second one kills the process.
func untilSignal() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}

func (s *session) version() error {
	version := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	return report(s, map[string]string{"version": version}, func() { s.printf("kvcli %s\n", version) })
}
