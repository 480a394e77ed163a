package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/olekukonko/tablewriter"

	"github.com/siftkv/sift/bench/internal/report"
)

const columns = 80

// wrap breaks text into lines that fit a terminal, and indents all but the first.
func wrap(text, indent string) string {
	lines, _ := tablewriter.WrapString(text, columns-len(indent))
	return strings.Join(lines, "\n"+indent)
}

func bullets(items ...string) string {
	var list strings.Builder
	for _, item := range items {
		fmt.Fprintf(&list, "- %s\n", wrap(item, "  "))
	}
	return list.String()
}

func (l lesson) write(w io.Writer, title string) {
	report.Table(w, strings.TrimSpace(title+"\n\n"+bullets(l.findings...)), l.header, l.rows)
	fmt.Fprintf(w, "%s\n\n", wrap(l.caption, ""))
}

func writeWords(w io.Writer) {
	fmt.Fprintf(w, "### Words\n\n%s\n", bullets(
		"Read: fetching one block of keys and values from a file.",
		"Run: a sorted set of files. Writes make new runs, and merges join them. A lookup tries each run in turn, newest first.",
		"Filter: a summary of a run's keys, in memory, that answers \"not here\" or \"maybe\". Bloom and Ribbon are two kinds.",
		"Wasted reads: the reads for 1,000 absent keys, which all find nothing.",
		"Bits a key: the memory that filters take, for each key stored.",
		"Loading: the second half of writing all the keys, in random order.",
		"Settled: after the load, when merges have caught up.",
		"Peer: another engine, given the same keys.",
	))
}

func writeFiles(w io.Writer, out string, charts []string) {
	fmt.Fprint(w, "### Files\n\n")
	for _, path := range charts {
		fmt.Fprintf(w, "- Chart: %s\n", path)
	}
	fmt.Fprintf(w, "- This report, with every count: %s.md\n- The results, to pass to a later run: %[1]s.json\n\n", out)
	fmt.Fprintln(w, "-sweeps all makes more comparisons, -full prints every count, and -h says more.")
}
