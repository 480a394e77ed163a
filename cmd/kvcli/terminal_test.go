package main

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"
)

func newSmallShell(t *testing.T) *testShell {
	sh := newTestShell(t, t.TempDir())
	sh.screenSize = func() (int, int) { return 80, 10 }
	return sh
}

func TestPagesAddUpToTheWholeScan(t *testing.T) {
	sh := newSmallShell(t)
	sh.enter("fill 100", `put "" empty`)
	for _, scan := range []string{"scan", "scan --reverse --keys-only", "scan --match *1* --to sample:9", "scan --prefix sample:2 --long"} {
		var pages string
		for page := sh.enter(scan); ; page = sh.enter("more") {
			rows, _, cut := strings.Cut(page, "(")
			if strings.Count(page, "\n") > 8 || !cut {
				t.Fatalf("%s shows the page\n%s", scan, page)
			}
			if !strings.Contains(page, "so far") {
				pages += page
				break
			}
			pages += rows
		}
		if want := sh.enter(scan + " --all"); pages != want {
			t.Errorf("%s gives\n%swant\n%s", scan, pages, want)
		}
	}
	if err := sh.interact("more"); exitCode(err) != exitUsage {
		t.Errorf("more after the last page = %v", err)
	}
}

func TestTerminalGetsLongValuesCutShort(t *testing.T) {
	sh, value := newSmallShell(t), strings.Repeat("界", 10_000)
	sh.enter("put k " + value + " --ttl 1d12h30m")
	line, _, _ := strings.Cut(sh.enter("scan --long"), "\n")
	if runewidth.StringWidth(line) > 80 || !strings.HasPrefix(line, "  29 KiB   1d12h  k  界") || !strings.HasSuffix(line, "界… (29 KiB)") {
		t.Errorf("scan shows %s", line)
	}
	cut := strings.TrimSpace(sh.enter("get k"))
	if err := sh.interact("put k " + cut); len(cut) >= len(value) || exitCode(err) != exitUsage {
		t.Errorf("get shows %d bytes, and pasting them gives %v", len(cut), err)
	}
	for _, line := range []string{"scan --full", "get k --full"} {
		if !strings.Contains(sh.enter(line), value) {
			t.Errorf("%s cuts the value", line)
		}
	}
	for _, line := range []string{"scan --null", "export --gzip"} {
		if err := sh.interact(line); exitCode(err) != exitUsage {
			t.Errorf("%s onto a terminal = %v", line, err)
		}
	}
}

func TestDeletingEverythingAsksFirst(t *testing.T) {
	for _, c := range []struct {
		line, answer string
		err          error
		left         string
	}{
		{"delrange --all", "Y", nil, "0\n"},
		{"delrange --all", "", nil, "2\n"},
		{"delrange --all", "put pasted 1", nil, "2\n"},
		{"delrange --all", "y", io.EOF, "2\n"},
		{"delrange --all --force", "n", nil, "0\n"},
		{"delrange --prefix a", "n", nil, "1\n"},
	} {
		sh := newSmallShell(t)
		sh.enter("put a 1", "put b 2")
		sh.ask = func(_ context.Context, question string) (string, error) {
			if question != "Delete all 2 keys? [y/N] " {
				t.Errorf("the question is %q", question)
			}
			return c.answer, c.err
		}
		err := sh.interact(c.line)
		if left := sh.enter("count"); left != c.left || (err != nil) != (left == "2\n") {
			t.Errorf("%s and %q give %v, and leave %s", c.line, c.answer, err, left)
		}
	}
}
