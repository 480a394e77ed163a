// Readamp counts the reads that a lookup costs, and how many of them filters spare.
//
//	go run ./readamp [flags] [saved.json ...]
//
// A setup that a saved file has is not run again. See ../../docs/filters.md.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
)

func main() {
	if err := run(os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "readamp:", err)
		os.Exit(1)
	}
}

type options struct {
	sweeps, engines []string
	bases           []setup // one for each size
	lookups         int
	out             string
	saved           []string
}

func parseFlags(args []string, stderr io.Writer) (o options, err error) {
	var names []string
	for _, s := range sweeps {
		names = append(names, s.name)
	}
	flags := flag.NewFlagSet("readamp", flag.ContinueOnError)
	flags.SetOutput(stderr)
	chosen := flags.String("sweeps", strings.Join(names, ","), "`list` of sweeps")
	engines := flags.String("engines", strings.Join(engine.Available(), ","), "`list` of engines to run; only sift, pebble and rocksdb take part")
	sizes := flags.String("keys", "300000", "`list` of store sizes; the charts show the first")
	memtable := flags.Int64("memtable", 2<<20, "memtable `bytes`; small, so that a small store has a large one's shape")
	flags.IntVar(&o.lookups, "lookups", 200_000, "absent keys to look up in each settled store")
	flags.StringVar(&o.out, "out", "results/readamp", "`prefix` of the .json, .md and .png files")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.sweeps, o.engines, o.saved = strings.Split(*chosen, ","), strings.Split(*engines, ","), flags.Args()
	for _, name := range o.sweeps {
		if !slices.Contains(names, name) {
			return o, fmt.Errorf("unknown sweep %q, not one of %v", name, names)
		}
	}
	for _, name := range o.engines {
		if _, err := engine.Named(name); err != nil {
			return o, err
		}
	}
	if o.lookups < 100 || *memtable < 64<<10 {
		return o, errors.New("-lookups must be at least 100, and -memtable at least 65536")
	}
	for size := range strings.SplitSeq(*sizes, ",") {
		keys, err := strconv.Atoi(size)
		if err != nil {
			return o, fmt.Errorf("-keys: %w", err)
		}
		o.bases = append(o.bases, setup{Engine: engine.Sift, Keys: keys, MemtableBytes: *memtable, Bits: defaultBits})
	}
	return o, nil
}

// results are in the order of their measurement.
type results []result

// of returns the results that there are for some setups, in their order.
func (all results) of(setups ...setup) (found results) {
	for _, s := range setups {
		if i := slices.IndexFunc(all, func(r result) bool { return r.Setup == s }); i >= 0 {
			found = append(found, all[i])
		}
	}
	return found
}

// setups returns a sweep's setups at every size, or none if it was not chosen.
func (o options) setups(s sweep) (all []setup) {
	for _, base := range o.bases {
		if slices.Contains(o.sweeps, s.name) {
			all = append(all, s.setups(base)...)
		}
	}
	return all
}

func run(args []string, stdout, stderr io.Writer) error {
	o, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	var all results
	for _, path := range o.saved {
		saved, err := report.LoadJSON[result](path)
		if err != nil {
			return err
		}
		all = append(all, saved...)
	}
	var todo []setup
	for _, sweep := range sweeps {
		for _, s := range o.setups(sweep) {
			if slices.Contains(o.engines, s.Engine) && all.of(s) == nil && !slices.Contains(todo, s) {
				todo = append(todo, s)
			}
		}
	}
	start := time.Now()
	for i, s := range todo {
		r, err := measure(s, o.lookups)
		if err != nil {
			return err
		}
		fmt.Fprintf(stderr, "%2d/%d %5.0fs  %s, %s keys, %.2f bits: %s wasted reads per 1,000\n", i+1, len(todo),
			time.Since(start).Seconds(), s.family(), report.Count(float64(s.Keys)), r.Settled.StoredBits, perThousand(r.Settled.Absent.Blocks))
		all = append(all, r)
		// Saved each time, so that an interrupted run can be resumed.
		if err := report.SaveJSON(o.out+".json", all); err != nil {
			return err
		}
	}
	var tables bytes.Buffer
	o.writeTables(&tables, all)
	fmt.Fprint(stdout, &tables)
	return errors.Join(report.SaveJSON(o.out+".json", all), report.Save(o.out+".md", tables.Bytes()), o.saveCharts(all))
}
