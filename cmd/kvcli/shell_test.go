package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

// A testShell is a session that believes it is on a terminal.
type testShell struct {
	*session
	t     *testing.T
	shown strings.Builder
}

func newTestShell(t *testing.T, dir string) *testShell {
	sh := &testShell{t: t}
	sh.session = newSession(&sh.shown, true)
	sh.mode = modeShell
	sh.store.dir, sh.store.mayBeMissing = dir, true
	t.Cleanup(func() { sh.close() })
	return sh
}

// enter runs lines that must succeed, and returns what the last one showed.
func (sh *testShell) enter(lines ...string) string {
	sh.t.Helper()
	for _, line := range lines {
		sh.shown.Reset()
		if err := sh.interact(line); err != nil {
			sh.t.Fatalf("%s: %v", line, err)
		}
	}
	return sh.shown.String()
}

func TestStoredBytesReachNoTerminalAndPasteBack(t *testing.T) {
	const hostile = `"\x1b]0;title\a\x7f\u009b\u202e\xff\r"`
	const text = `"\x1b[2J\x7f\u009b\u202e"`
	sh := newTestShell(t, t.TempDir())
	sh.enter("put "+hostile+" "+text, "put "+text+" "+hostile, `put "--ttl" '{"a": 1}'`, `put z "[\"\u009b\u202e\"]"`, "flush")
	table := sh.store.db.Stats().Runs[0].Tables[0].File
	for _, line := range []string{
		"get " + hostile, "get " + text, "get --json " + hostile, "scan", "scan --json", "scan --json --keys-only", "export",
		"export --format csv", "scan --long --pretty", "scan --hex", "scan --long --json",
		"explain --json " + hostile, "tree --json", "stats --json", "filters --json --probes 10",
		"explain " + hostile, "tree --tables", "delrange --all --dry-run", "inspect --entries " + table, "inspect --entries --json " + table,
	} {
		for _, sh.terminal = range []bool{false, true} {
			if !sh.terminal && strings.HasPrefix(line, `get "`) { // the exact bytes
				continue
			}
			shown := sh.enter(line)
			if strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && r != '\t' && !strconv.IsPrint(r) || r == '\ufffd' }) {
				t.Errorf("%s shows %q", line, shown)
			}
		}
	}
	if err := sh.interact("bloom -"); exitCode(err) != exitUsage {
		t.Errorf("bloom onto a terminal = %v", err)
	}
	pasted := newTestShell(t, t.TempDir())
	for _, row := range strings.Split(sh.enter("scan"), "\n")[:4] {
		pasted.enter("put " + row)
	}
	if got, want := pasted.enter("export"), sh.enter("export"); got != want {
		t.Errorf("pasting gives\n%swant\n%s", got, want)
	}
}

func TestPastedBatchWithAFailedLineWritesNothing(t *testing.T) {
	for _, paste := range []string{
		"begin;put a 1;ptu b 2;put c 3;commit",
		`begin;put a 1;put b "open;put c 3;commit`,
		"begin;put a 1;put b --file no-such-file;put c 3;commit",
		"begin;put a 1;flush;begin;put c 3;commit",
		"begin;put a 1;rollbakc;commit",
		"begin;put a 1;commit now;put c 3;commit",
		"begni;put a 1;put c 3;commit",
		"BEGIN TRANSACTION;put a 1;commit",
	} {
		sh := newTestShell(t, t.TempDir())
		var err error
		for line := range strings.SplitSeq(paste, ";") {
			err = sh.interact(line)
		}
		if got := sh.enter("count"); exitCode(err) != exitUsage || got != "0\n" {
			t.Errorf("%s ends with %v, and the count is %s", paste, err, got)
		}
	}
}

func TestBatchOutlivesAnAbsentKeyAndAnEarlierFailure(t *testing.T) {
	sh := newTestShell(t, t.TempDir())
	sh.enter("begin", "put lost 1")
	if err := sh.interact("oops"); err == nil || !strings.Contains(sh.prompt(), "failed batch") {
		t.Fatalf("got %v, with prompt %q", err, sh.prompt())
	}
	sh.enter("rollback", "begin", "put a 1")
	if err := sh.interact("get lost"); !errors.Is(err, sift.ErrNotFound) {
		t.Fatal(err)
	}
	if got := sh.enter("commit", "scan --keys-only"); got != "a\n(1 key)\n" {
		t.Errorf("scan shows %q", got)
	}
}

func TestImportCountsRepeatsAcrossBatches(t *testing.T) {
	var rows []byte
	for i := range 63_440 {
		rows = fmt.Appendf(rows, `{"id":%d,"team":%d}`+"\n", i, i%58)
	}
	path := filepath.Join(t.TempDir(), "rows")
	if err := os.WriteFile(path, rows, 0o666); err != nil {
		t.Fatal(err)
	}
	err := newTestShell(t, t.TempDir()).interact("import --key team '" + path + "'")
	if exitCode(err) != exitOther || !strings.Contains(err.Error(), "63,382 of 63,440 records would replace") {
		t.Errorf("import = %v", err)
	}
}

func TestDrawingsAlignWhateverTheFileNames(t *testing.T) {
	const short, long = "sift-000004.sst", "sift-1798894888123456.sst"
	sh := newTestShell(t, t.TempDir())
	runs := []sift.RunStats{{Tables: []sift.TableStats{{File: short}}}, {Tables: []sift.TableStats{{File: long}}}}
	for cell, draw := range map[string]func(){
		"not reached": func() {
			sh.drawTrace(nil, sift.Trace{Steps: []sift.TraceStep{
				{Run: -1, Outcome: sift.NotReached}, {File: short, Outcome: sift.NotReached}, {Run: 1, File: long, Outcome: sift.NotReached},
			}})
		},
		"0.0 bits/key": func() { sh.drawTree(sift.Stats{Runs: runs}, true) },
		"0.0  ":        func() { sh.drawAudits(planAudits(runs, 1)) },
	} {
		sh.shown.Reset()
		draw()
		if err := sh.settle(); err != nil {
			t.Fatal(err)
		}
		var columns []int
		for line := range strings.Lines(sh.shown.String()) {
			if before, _, ok := strings.Cut(line, cell); ok {
				columns = append(columns, len([]rune(before)))
			}
		}
		if len(columns) < 2 || slices.Min(columns) != slices.Max(columns) {
			t.Errorf("%q is in columns %v of\n%s", cell, columns, sh.shown.String())
		}
	}
}

func TestCompletion(t *testing.T) {
	sh := newTestShell(t, t.TempDir())
	sh.enter("put apple 1", "put apricot 2", `put "é a" 3`, `put éb 4`, "fill 1000")
	for line, want := range map[string][]string{
		"ex":                     {"expire", "explain", "export", "exit"},
		"help ch":                {"help checkpoint "},
		"scan --re":              {"scan --reverse "},
		"export --format c":      {"export --format csv "},
		"bloom --format ":        {"bloom --format sift", "bloom --format guava"},
		"scan --match app":       {"scan --match apple "},
		"del --file testdata/ba": {"del --file testdata/backup.txtar", "del --file testdata/batch.txtar"},
		"get ap":                 {"get apple", "get apricot"},
		"del apple apr":          {"del apple apricot "},
		"put --ttl 1h app":       {"put --ttl 1h apple "},
		"scan --prefix app":      {"scan --prefix apple "},
		"get é":                  {`get "é a"`, `get "éb"`},
		`get "é `:                {`get "é a" `},
		"import testdata/batch":  {"import testdata/batch.txtar "},
		"put apple ap":           nil,
		"del apple # ap":         nil,
		"nonsense ap":            nil,
	} {
		head, choices, _ := sh.complete(line, len([]rune(line)))
		for i := range choices {
			choices[i] = head + choices[i]
		}
		if !slices.Equal(choices, want) {
			t.Errorf("%q completes to %q, want %q", line, choices, want)
		}
	}
	if _, many, _ := sh.complete("get s", 5); len(many) != maxKeyCompletions || many[len(many)-1] != "sample:999" {
		t.Errorf("a long list must be cut, and end in the last match: %q", many)
	}
}

func TestEveryExampleIsValid(t *testing.T) {
	for _, name := range commandNames() {
		cmd := findCommand(name)
		line, err := words.Split(nil, cmd.example)
		if err != nil {
			t.Fatal(err)
		}
		c, err := newParser().parse(line, options{})
		if err != nil || c.args[0] != name {
			t.Fatalf("%s: %v", cmd.example, err)
		}
		if c.args = c.args[1:]; c.check(cmd) != nil {
			t.Errorf("%s: %v", cmd.example, c.check(cmd))
		}
	}
}

func TestShellBesideAServiceSeesItsWritesAndTakesOverAfterIt(t *testing.T) {
	dir := t.TempDir()
	service, sh := newTestShell(t, dir), newTestShell(t, dir)
	service.enter("put a 1")
	if err := sh.interact("put a 2"); !errors.Is(err, sift.ErrLocked) || !strings.Contains(sh.prompt(), "read-only") {
		t.Fatalf("put = %v, with prompt %q", err, sh.prompt())
	}
	before := sh.enter("get a")
	service.enter("put a 3")
	if after := sh.enter("get a"); before != "1\n" || after != "3\n" {
		t.Errorf("read %q, then %q", before, after)
	}
	if err := service.close(); err != nil {
		t.Fatal(err)
	}
	if sh.enter("put a 4"); strings.Contains(sh.prompt(), "read-only") {
		t.Errorf("the prompt is still %q", sh.prompt())
	}
}

// cancelledAfter ends once it has been asked so many times.
type cancelledAfter struct {
	context.Context
	asks int
}

func (c *cancelledAfter) Err() error {
	if c.asks--; c.asks < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancelledCommandLeavesTheShellAndTheDataWhole(t *testing.T) {
	sh, out := newTestShell(t, t.TempDir()), filepath.Join(t.TempDir(), "out")
	sh.enter("fill 1000")
	for _, line := range []string{"scan", "count", "filters", "delrange --all", "export '" + out + "'", "bloom '" + out + "'"} {
		if err := sh.executeLine(&cancelledAfter{t.Context(), 10}, line); !errors.Is(err, context.Canceled) {
			t.Errorf("%s = %v", line, err)
		}
	}
	if left, _ := os.ReadDir(filepath.Dir(out)); len(left) > 0 {
		t.Errorf("a partial file is left")
	}
	if got := sh.enter("flush", "count"); got != "1000\n" {
		t.Errorf("count = %q", got)
	}
}
