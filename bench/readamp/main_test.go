package main

import (
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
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

func TestCommandWritesTablesAndCharts(t *testing.T) {
	needLinux(t)
	out := filepath.Join(t.TempDir(), "out")
	args := append(strings.Fields("-keys 3000 -memtable 65536 -lookups 4000 -engines sift,pebble -sweeps engines,split"), "-out", out)
	var tables, progress strings.Builder
	if err := run(args, &tables, io.Discard); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(tables.String(), "pebble Bloom") {
		t.Errorf("no peer in:\n%s", &tables)
	}
	if all, err := report.LoadJSON[result](out + ".json"); err != nil || len(all) != 10 {
		t.Errorf("saved %d results, want 10: %v", len(all), err)
	}
	if _, err := os.Stat(out + "-split.png"); err != nil {
		t.Error(err)
	}
	if err := run(append(args, out+".json"), io.Discard, &progress); err != nil || progress.Len() > 0 {
		t.Errorf("saved setups were run again: %v\n%s", err, &progress)
	}
}
