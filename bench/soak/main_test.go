package main

import (
	"image/png"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
	"github.com/siftkv/sift/bench/internal/workload"
)

func TestMain(m *testing.M) {
	workload.ServeJob()
	os.Exit(m.Run())
}

func TestEveryStepIsSampledAndCharted(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the harness needs Linux")
	}
	out := filepath.Join(t.TempDir(), "out")
	if err := run([]string{"-keys", "400", "-time", "180ms", "-step", "10ms", "-out", out}, io.Discard, io.Discard); err != nil {
		t.Fatal(err)
	}
	samples, err := report.LoadJSON[workload.Sample](out + ".json")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range figures {
		for _, name := range []string{engine.Sift, engine.Pebble} {
			got := 0
			for _, s := range samples {
				if s.Row == f.id && s.Engine == name {
					got++
				}
			}
			if got != 18 {
				t.Errorf("%s has %d samples of %s, want 18", name, got, f.id)
			}
		}
	}
	chart, err := os.Open(out + ".png")
	if err != nil {
		t.Fatal(err)
	}
	defer chart.Close()
	if _, err := png.DecodeConfig(chart); err != nil {
		t.Error(err)
	}
}

func TestBadArgumentsAreErrors(t *testing.T) {
	for _, args := range []string{"-step 0", "-time 1s", "-scale 0", "-keys 5", "-engines x", "-report missing.json"} {
		if err := run(strings.Fields(args), io.Discard, io.Discard); err == nil {
			t.Errorf("%s: no error", args)
		}
	}
}
