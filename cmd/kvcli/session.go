package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"

	"github.com/peterh/liner"

	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

// A mode says where commands come from.
type mode int

const (
	modeSingle mode = iota // the process's arguments
	modeScript             // standard input
	modeShell              // a terminal
)

// errExit ends a shell or script without a failure.
var errExit = errors.New("exit")

// A session runs commands on one store.
type session struct {
	mode     mode
	store    store
	parser   *parser
	defaults options // what the process's flags give every line

	// batchFailed holds from a failure in a shell's batch until its commit or rollback.
	batchFailed bool

	// terminalMode is the terminal's before the shell changed it.
	terminalMode liner.ModeApplier

	// ask puts a question to the user. It is nil if nobody is typing.
	ask func(ctx context.Context, question string) (answer string, err error)

	nextPage *page // what more shows

	// Each line reuses these.
	words []words.Word
	value []byte

	out      *bufio.Writer // leads through a gate to screen
	screen   io.Writer
	terminal bool // screen is one
	json     bool // for the running command
	progress *progress

	screenSize func() (columns, rows int) // zeros if unknown
}

func newSession(out io.Writer, terminal bool) *session {
	s := &session{parser: newParser(), screen: out, terminal: terminal}
	s.screenSize = func() (columns, rows int) { return terminalSize(out) }
	s.out = bufio.NewWriterSize(gate{s}, 64<<10)
	return s
}

// A gate lets nothing out before the writes that preceded it are durable. So a script
// syncs once for each buffer of output, and whatever it has reported can be relied on.
type gate struct{ s *session }

func (g gate) Write(p []byte) (int, error) {
	if err := g.s.store.sync(); err != nil {
		return 0, err
	}
	// A pipe may well end on the same terminal, as in a pager.
	if f, ok := g.s.screen.(*os.File); ok && g.s.progress != nil && !isRegular(f) {
		g.s.progress.stop()
	}
	return g.s.screen.Write(p)
}

// settle makes every write so far durable, and shows all output so far.
func (s *session) settle() error {
	if err := s.store.sync(); err != nil {
		return err
	}
	return s.out.Flush()
}

func (s *session) close() error {
	s.progress.stop()
	err := s.settle()
	if closeErr := s.store.close(); err == nil {
		err = closeErr
	}
	return err
}

// executeLine runs one line of a shell or script.
func (s *session) executeLine(ctx context.Context, line string) (err error) {
	s.json = s.defaults.json
	if s.words, err = words.Split(s.words[:0], line); err != nil {
		return usageError{err}
	} else if len(s.words) == 0 {
		return nil
	}
	c, err := s.parser.parse(s.words, s.defaults)
	if err != nil {
		return err
	}
	for _, name := range c.given {
		if isProcessFlag(name) {
			return usagef("--%s goes on kvcli's own command line", name)
		}
	}
	if len(c.args) == 0 {
		return s.help(c)
	}
	c.ctx, s.json = ctx, c.json
	return s.execute(c)
}

// execute runs the command that c's first argument names.
func (s *session) execute(c *call) error {
	cmd, err := lookUp(c.args[0])
	if err != nil {
		return err
	}
	if c.help {
		return s.describe(cmd)
	}
	c.args = c.args[1:]
	if err := c.check(cmd); err != nil {
		return err
	}
	c.expandPaths(cmd)
	if s.batchFailed && !cmd.worksInFailedBatch {
		return usagef("%s was skipped, because the batch has failed; rollback ends it", cmd.name)
	}
	if s.store.batch != nil && !cmd.worksInBatch {
		return usagef("%s cannot run inside a batch: commit or rollback first", cmd.name)
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	return cmd.run(s, c)
}
