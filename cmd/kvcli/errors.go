package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/lines"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

const (
	exitOK = iota
	exitAbsent
	exitUsage
	exitLocked
	exitCorrupt
	exitOther
)

// errPartlyRepaired fails a repair that wrote its new store, so that no script takes it for whole.
var errPartlyRepaired = errors.New("the new store is usable, but some keys may be missing or stale")

// A usageError is a mistake in a command, as opposed to a failure to carry it out.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func exitCode(err error) int {
	switch {
	case err == nil:
		return exitOK
	case errors.As(err, new(usageError)):
		return exitUsage
	case errors.Is(err, sift.ErrCorrupt) || errors.Is(err, errPartlyRepaired):
		return exitCorrupt
	case errors.Is(err, sift.ErrLocked):
		return exitLocked
	case errors.Is(err, sift.ErrNotFound):
		return exitAbsent
	}
	return exitOther
}

// complain prints err, if there is one, on standard error.
func (s *session) complain(err error) {
	if err == nil {
		return
	}
	message := strings.NewReplacer(context.Canceled.Error(), "interrupted", "sift: ", "").Replace(err.Error())
	if errors.Is(err, sift.ErrCorrupt) && s.store.dir != "" && !errors.As(err, new(repoError)) {
		message += " (repair DST copies what can be saved)"
	}
	if errors.Is(err, sift.ErrKey) {
		message += " (the key comes from --key-file, " + keyVariable + " or " + keyFileVariable + ")"
	}
	if s.json {
		failure := struct {
			Error string `json:"error"`
			Code  int    `json:"code"`
			Line  int64  `json:"line,omitempty"`
		}{Error: message, Code: exitCode(err)}
		if at, ok := errors.AsType[*lines.Error](err); ok {
			failure.Line = at.Line
		}
		text, _ := marshal(failure) // strings and integers always marshal
		os.Stderr.Write(text)
		return
	}
	label := "kvcli:"
	if s.mode == modeShell {
		label = "error:"
	}
	if isTerminal(os.Stderr) {
		label = red(label)
	}
	fmt.Fprintln(os.Stderr, label, words.Sanitize(message))
}
