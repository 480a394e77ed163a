package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/fatih/color"
	"github.com/mattn/go-isatty"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

// These colour only a terminal, and not under NO_COLOR.
var (
	bold   = color.New(color.Bold).SprintFunc()
	faint  = color.New(color.Faint).SprintFunc()
	red    = color.New(color.FgRed).SprintFunc()
	green  = color.New(color.FgGreen).SprintFunc()
	yellow = color.New(color.FgYellow).SprintFunc()
	cyan   = color.New(color.FgCyan).SprintFunc()
)

func isTerminal(f *os.File) bool { return isatty.IsTerminal(f.Fd()) }

// printf buffers output. A failed write is reported by the next settle.
func (s *session) printf(format string, args ...any) { fmt.Fprintf(s.out, format, args...) }

// notice tells the person at a shell something that is no command's result.
func notice(format string, args ...any) {
	fmt.Fprintln(os.Stderr, words.Sanitize(fmt.Sprintf(format, args...)))
}

// acknowledge confirms a success in the shell. Elsewhere silence does.
func (s *session) acknowledge(err error, message string) error {
	if err == nil && s.mode == modeShell && !s.json {
		s.printf("%s\n", faint(message))
	}
	return err
}

// report prints a command's result as JSON, or else calls draw.
func report[Result any](s *session, result Result, draw func()) error {
	if !s.json {
		draw()
		return nil
	}
	text, err := marshal(result)
	if err != nil {
		return err
	}
	return s.write(text)
}

func marshal[Result any](result Result) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(result)
	return jsonl.EscapeUnprintable(text.Bytes(), 0), err
}

// write prints text that is already escaped.
func (s *session) write(text []byte) error {
	_, err := s.out.Write(text)
	return err
}

// A table aligns rows. Colour codes would count as width, so only last cells have any.
type table struct{ w *tabwriter.Writer }

func (s *session) newTable() table { return table{tabwriter.NewWriter(s.out, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) { fmt.Fprintln(t.w, strings.Join(cells, "\t")) }
func (t table) end()                { _ = t.w.Flush() } // as with printf

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }
func size(bytes int64) string          { return humanize.IBytes(uint64(max(bytes, 0))) }

// counted returns "1 key" or "1,000 keys".
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// percent keeps three significant digits, as filters' rates span many orders.
func percent(rate float64) string {
	decimals := 0
	if rate > 0 {
		decimals = max(0, -int(math.Floor(math.Log10(rate))))
	}
	return strconv.FormatFloat(100*rate, 'f', decimals, 64) + "%"
}

// bar draws part as a share of whole. Any part above zero shows.
func bar(part, whole int64) string {
	const width = 16
	if part <= 0 {
		return ""
	}
	eighths := max(1, int(8*width*float64(part)/float64(whole)))
	return cyan(strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8])
}

// branch returns the line that joins item i of n to a drawn tree.
func branch(i, n int) string {
	if i == n-1 {
		return "└─ "
	}
	return "├─ "
}

// brief quotes the start of b, for a message or a cell.
func brief(b []byte) string {
	const maxBytes = 60
	if len(b) > maxBytes {
		return words.Quote(b[:maxBytes]) + "…"
	}
	return words.Quote(b)
}

func describeRange(r sift.Range) string {
	start, end := "the start", "the end"
	// A key followed by a zero byte is the least key after it.
	if previous, ok := bytes.CutSuffix(r.Start, []byte{0}); ok {
		start = "after " + brief(previous)
	} else if len(r.Start) > 0 {
		start = brief(r.Start)
	}
	if last, ok := bytes.CutSuffix(r.End, []byte{0}); ok {
		end = brief(last)
	} else if len(r.End) > 0 {
		end = "before " + brief(r.End)
	}
	return start + " to " + end
}
