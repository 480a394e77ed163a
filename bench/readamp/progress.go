package main

import (
	"fmt"
	"io"
	"os"
)

// announce says what is being measured. On a terminal, done erases it, to leave only the report.
func announce(w io.Writer, s setup) (done func()) {
	line := fmt.Sprintf("measuring %s, %g bits, %s keys", s.family(), s.Bits, keysLabel(s))
	if !isTerminal(w) {
		fmt.Fprintln(w, line)
		return func() {}
	}
	fmt.Fprint(w, line)
	return func() { fmt.Fprintf(w, "\r%*s\r", len(line), "") }
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
