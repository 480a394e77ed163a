package main

import (
	"io"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/siftkv/sift/bench/internal/engine"
)

func needLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs Linux")
	}
}

func TestStoreFileSystemAndTheoryAgree(t *testing.T) {
	needLinux(t)
	r, err := measure(setup{Engine: engine.Sift, Keys: 40_000, MemtableBytes: 512 << 10, Bits: 5}, 20_000)
	if err != nil {
		t.Fatal(err)
	}
	s := r.Settled
	if math.Abs(s.Absent.Blocks/s.Theory-1) > 0.3 {
		t.Errorf("%.4f wasted reads a lookup, where theory gives %.4f", s.Absent.Blocks, s.Theory)
	}
	if s.Present.Blocks < 1 {
		t.Errorf("a present key read %.2f blocks", s.Present.Blocks)
	}
	// The cache can hold most of so small a store.
	if c := s.Absent; c.FileReads == 0 || c.FileReads > 1.1*c.Blocks {
		t.Errorf("the store counted %.4f blocks and the file system %.4f reads", c.Blocks, c.FileReads)
	}
}

func TestDefaultRunExplainsItself(t *testing.T) {
	needLinux(t)
	t.Chdir(t.TempDir())
	args := strings.Fields("-keys 3000 -memtable 65536 -lookups 4000 -engines sift,pebble")
	var first, second, progress strings.Builder
	if err := run(args, &first, io.Discard); err != nil {
		t.Fatal(err)
	}
	text := first.String()
	if !strings.HasPrefix(text, "### No filter against a filter") {
		t.Errorf("the main result is not first in:\n%s", text)
	}
	contains(t, text, "- Wasted reads:", "pebble Bloom")
	for line := range strings.Lines(text) {
		if len(line) > columns+1 {
			t.Errorf("too wide: %s", line)
		}
	}
	for _, suffix := range []string{".md", ".json", "-load.png", "-bits.png"} {
		contains(t, text, "results/readamp"+suffix)
		if _, err := os.Stat("results/readamp" + suffix); err != nil {
			t.Error(err)
		}
	}
	if err := run(append(args, "-full", "results/readamp.json"), &second, &progress); err != nil || progress.Len() > 0 {
		t.Errorf("saved setups were run again: %v\n%s", err, &progress)
	}
	if wide := "Device bytes"; strings.Contains(text, wide) || !strings.Contains(second.String(), wide) {
		t.Errorf("%q should be printed with -full alone", wide)
	}
}

func TestPacedStoresAreMeasured(t *testing.T) {
	needLinux(t)
	for _, name := range []string{engine.Sift, engine.Pebble} {
		r, err := measure(setup{Engine: name, Keys: 1500, MemtableBytes: 64 << 10, Bits: 4, Paced: true}, 4000)
		if err != nil || r.Loading.wasted() == 0 {
			t.Errorf("%s wasted %v reads while loading: %v", name, r.Loading.wasted(), err)
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"-sweeps bit":     `unknown sweep "bit"`,
		"-keys 5M":        `-keys: "5M"`,
		"-keys 0":         `-keys: "0"`,
		"-engines badger": "none of the engines [badger]",
	} {
		if err := run(strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}
