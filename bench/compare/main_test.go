package main

import (
	"bytes"
	"cmp"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
	"github.com/siftkv/sift/bench/internal/workload"
)

func TestMain(m *testing.M) {
	workload.ServeJob()
	os.Exit(m.Run())
}

// quickRun runs the command on a tiny store, and returns the prefix of its files.
func quickRun(t *testing.T, args ...string) (string, results) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the harness needs Linux")
	}
	out := filepath.Join(t.TempDir(), "out")
	if err := run(append([]string{"-keys", "400", "-repeats", "1", "-time", "2ms", "-out", out}, args...), io.Discard, io.Discard); err != nil {
		t.Fatal(err)
	}
	samples, err := report.LoadJSON[workload.Sample](out + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return out, samples
}

func TestEveryEngineAnswersEveryWorkload(t *testing.T) {
	lacks := map[string][]string{
		engine.Pebble:  {"txn", "put-ttl"},
		engine.Badger:  {"delete-range", "scan-deleted", "checkpoint"},
		engine.LevelDB: {"put-ttl", "delete-range", "scan-deleted", "checkpoint", "verify"},
		engine.Bolt:    {"put-ttl", "delete-range", "scan-deleted"},
		engine.LMDB:    {"put-ttl", "delete-range", "scan-deleted", "verify"},
	}
	workloads := slices.DeleteFunc(workload.Names(), func(name string) bool {
		return !slices.ContainsFunc(afterLoad, func(r row) bool { return r.id == name })
	})
	for _, name := range engine.Available() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, samples := quickRun(t, "-engines", name, "-data", "url", "-workloads", strings.Join(workloads, ","))
			for _, row := range afterLoad {
				_, got := samples.median(samples[0].Data, cmp.Or(row.of, row.id), name)
				if want := row.id != "memory-no-fill" && (row.id != "list" || name == engine.Sift || name == engine.Badger) && !slices.Contains(lacks[name], row.id); got != want {
					t.Errorf("has row %s: %t, want %t", row.id, got, want)
				}
			}
		})
	}
}

// wantRows checks that every engine has a figure in each row, on some data.
func wantRows(t *testing.T, samples results, rows []row, engines ...string) {
	t.Helper()
	for _, row := range rows {
		for _, name := range engines {
			if !slices.ContainsFunc(samples, func(s workload.Sample) bool { return s.Row == row.id && s.Engine == name }) {
				t.Errorf("%s has no row %s", name, row.id)
			}
		}
	}
}

func TestServiceSuitesHaveEveryRow(t *testing.T) {
	t.Parallel()
	_, service := quickRun(t, "-suite", "service", "-engines", "sift", "-burst", "1ms", "-pause", "1ms")
	// More is spared than any machine has, so that nothing is held.
	_, oversize := quickRun(t, "-suite", "oversize", "-engines", "sift", "-spare-mib", "1000000000")
	wantRows(t, slices.Concat(service, oversize), inService, engine.Sift)
}

func TestCallsSuiteHasEveryRowForSiftAndItsPeer(t *testing.T) {
	t.Parallel()
	_, samples := quickRun(t, "-suite", "calls")
	for _, r := range calls {
		wantRows(t, samples, []row{r}, append([]string{engine.Sift}, r.against...)...)
	}
}

func TestLargeValuesHaveEveryRowAndTheSweepItsChart(t *testing.T) {
	t.Parallel()
	_, samples := quickRun(t, "-suite", "large", "-data", "large-8192", "-engines", "sift")
	wantRows(t, samples, slices.DeleteFunc(append(slices.Clone(largeValues), rowNamed("list")), func(r row) bool { return r.of != "" }), engine.Sift)
	out, _ := quickRun(t, "-suite", "sweep", "-data", "sweep-100,sweep-4096", "-engines", "sift")
	if _, err := os.Stat(out + "-sizes.png"); err != nil {
		t.Error(err)
	}
}

func TestPeersGetTheBitsAskedFor(t *testing.T) {
	t.Parallel()
	_, samples := quickRun(t, "-suite", "service", "-workloads", "overwrite", "-keys", "5000", "-peer-bits", "16")
	wantRows(t, samples, []row{rowNamed("overwrite/bits-most")}, engine.Pebble)
	for name, bits := range samples.compareRow(samples[0].Data, rowNamed("overwrite/bits-most")).cells {
		if name != engine.Sift && (bits.Value < 15.5 || bits.Value > 18) {
			t.Errorf("%s has %.1f bits a key, want about 16", name, bits.Value)
		}
	}
}

func TestSavedResultsAndKeptStoresAreReused(t *testing.T) {
	keep := t.TempDir()
	peers, _ := quickRun(t, "-engines", "pebble", "-data", "int,8KiB", "-workloads", "fill,get", "-keep", keep)
	out, samples := quickRun(t, "-engines", "sift,pebble", "-data", "int,8KiB", "-workloads", "get", "-keep", keep, "-profile", "mutex", peers+".json")
	for _, group := range samples.compare() {
		get := samples.compareRow(group[0].data, rowNamed("get"))
		if group[0].id != "fill" || get.lead(engine.Sift) == 0 || get.cells[engine.Pebble].runs != 1 {
			t.Errorf("%v: want the saved fill, and one new get from each engine; got %+v", get.data, group)
		}
	}
	if stores, _ := filepath.Glob(filepath.Join(keep, "*", "*", "loaded")); len(stores) != 4 {
		t.Errorf("kept %v, want 4 stores", stores)
	}
	if _, err := os.Stat(out + "-int-sift-get.mutex.pprof"); err != nil {
		t.Error(err)
	}
	chart, err := os.ReadFile(out + ".png")
	if err == nil {
		_, err = png.Decode(bytes.NewReader(chart))
	}
	if err != nil {
		t.Error(err)
	}
}

func TestVerdicts(t *testing.T) {
	large := baseData
	large.Keys = 50e6
	type figures map[string][]float64
	for _, test := range []struct {
		name, row string
		data      dataset.Spec
		figures   figures
		want      string
	}{
		{"medians", "seek", baseData, figures{"sift": {1, 30, 99}, "pebble": {10, 9, 50}, "badger": {5}}, "3.00x pebble 2.5x yes"},
		{"bbolt is no LSM", "scan", baseData, figures{"sift": {20}, "rocksdb": {10}, "bbolt": {90}}, "2.00x rocksdb 2x yes"},
		{"behind bbolt", "get", jsonData, figures{"sift": {40}, "rocksdb": {10}, "bbolt": {41}}, "4.00x rocksdb 3.5x, bbolt NO"},
		{"level on other data", "get", dataSets["uuid"], figures{"sift": {11}, "rocksdb": {10}, "bbolt": {41}}, "1.10x rocksdb 1x yes"},
		{"less is better", "write-amp", baseData, figures{"sift": {3}, "rocksdb": {2.6}, "pebble": {4}}, "0.867x rocksdb 0.83x yes"},
		{"a large store", "write-amp", large, figures{"sift": {5}, "rocksdb": {5}}, "1.00x rocksdb 1.5x NO"},
		{"against LMDB", "get", baseData, figures{"sift": {11}, "lmdb": {10}}, "1.10x lmdb 1.2x NO"},
		{"no floor", "overwrite/cpu", baseData, figures{"sift": {1}, "pebble": {2}}, "2.00x pebble  "},
		{"a bound", "load/wasted-worst", large, figures{"sift": {21}}, "  at most 20.0 NO"},
		{"named peers", "pause", baseData, figures{"sift": {20}, "pebble": {30}, "rocksdb": {5}}, "1.50x pebble 1x yes"},
	} {
		var samples results
		for name, values := range test.figures {
			for _, value := range values {
				samples = append(samples, workload.Sample{Data: test.data, Row: test.row, Engine: name, Value: value})
			}
		}
		group := samples.compare()[0]
		if got := strings.Join(group[len(group)-1].verdict(), " "); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestBadArgumentsAreErrors(t *testing.T) {
	for _, args := range []string{
		"-suite x", "-engines x", "-workloads x", "-key-shape x", "-keys 5", "-report", "-report missing.json",
		"-rate -1", "-burst 0", "-read-rate 0", "-engines sift -keys 100 -workloads oversize-get",
	} {
		if err := run(strings.Fields(args), io.Discard, io.Discard); err == nil {
			t.Errorf("%s: no error", args)
		}
	}
}
