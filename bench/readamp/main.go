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

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
)

func main() {
	if err := run(os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "readamp:", err)
		os.Exit(1)
	}
}

// minKeys leaves some keys for each pause, in the smallest store of any sweep.
const minKeys = 100

type options struct {
	sweeps  []sweep
	engines []string
	bases   []setup // one for each size
	lookups int
	full    bool
	out     string
	saved   []string
}

func parseFlags(args []string, stderr io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("readamp", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprint(stderr, "usage: readamp [flags] [saved.json ...]\n\n"+
			"Counts the reads that filters spare. What a saved file has is not run again.\n\nSweeps:\n")
		for _, s := range sweeps {
			fmt.Fprintf(stderr, "  %-8s %s\n", s.name, s.title)
		}
		fmt.Fprint(stderr, "\nFlags:\n")
		flags.PrintDefaults()
	}
	chosen := flags.String("sweeps", defaultSweeps, "`list` of sweeps, or all")
	engines := flags.String("engines", "", "`list` of sift, pebble and rocksdb (default: those in this build)")
	sizes := flags.String("keys", "300000", "`list` of store sizes; the charts show the first")
	memtable := flags.Int64("memtable", 2<<20, "memtable `bytes`; small, so that a small store has a large one's shape")
	flags.IntVar(&o.lookups, "lookups", 200_000, "absent keys to look up in each settled store")
	flags.BoolVar(&o.full, "full", false, "also print every count, in wide tables")
	flags.StringVar(&o.out, "out", "results/readamp", "`prefix` of the .json, .md and .png files")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.engines, o.saved = engine.Available(), flags.Args()
	if *engines != "" {
		o.engines = strings.Split(*engines, ",")
	}
	for _, name := range o.engines {
		if _, err := engine.Named(name); err != nil {
			return o, err
		}
	}
	if o.sweeps, err = sweepsNamed(*chosen); err != nil {
		return o, err
	}
	if o.lookups < 100 || *memtable < 64<<10 {
		return o, errors.New("-lookups must be at least 100, and -memtable at least 65536")
	}
	for size := range strings.SplitSeq(*sizes, ",") {
		keys, err := strconv.Atoi(size)
		if err != nil || keys < minKeys {
			return o, fmt.Errorf("-keys: %q is not a whole number of at least %d", size, minKeys)
		}
		o.bases = append(o.bases, setup{Engine: engine.Sift, Keys: keys, MemtableBytes: *memtable, Bits: defaultBits})
	}
	return o, nil
}

func sweepsNamed(list string) (chosen []sweep, err error) {
	if list == "all" {
		return sweeps, nil
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(sweeps, func(s sweep) bool { return s.name == name })
		if i < 0 {
			return nil, fmt.Errorf("unknown sweep %q; -h lists them", name)
		}
		chosen = append(chosen, sweeps[i])
	}
	return chosen, nil
}

func run(args []string, stdout, stderr io.Writer) error {
	o, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	var all, shown results
	for _, path := range o.saved {
		saved, err := report.LoadJSON[result](path)
		if err != nil {
			return err
		}
		all = append(all, saved...)
	}
	var page bytes.Buffer
	var charts []string
	both := io.MultiWriter(stdout, &page)
	for _, s := range o.sweeps {
		for i, base := range o.bases {
			found, err := o.complete(s, base, &all, stderr)
			if err != nil {
				return err
			}
			if found == nil {
				continue
			}
			s.explain(found).write(both, fmt.Sprintf("%s (%s keys)", s.title, keysLabel(base)))
			if shown == nil {
				writeWords(both)
			}
			shown = append(shown, found.where(func(s setup) bool { return shown.of(s) == nil })...)
			if path := o.out + "-" + s.name + ".png"; i == 0 && s.chart != nil {
				if err := s.chart(found, path); err == nil {
					charts = append(charts, path)
				} else if !errors.Is(err, errNothingToDraw) {
					return err
				}
			}
		}
	}
	if shown == nil {
		return fmt.Errorf("these sweeps measure none of the engines %v", o.engines)
	}
	if o.full {
		writeCounts(stdout, shown)
	}
	writeCounts(&page, shown)
	if err := errors.Join(report.SaveJSON(o.out+".json", all), report.Save(o.out+".md", page.Bytes())); err != nil {
		return err
	}
	writeFiles(stdout, o.out, charts)
	return nil
}

// complete measures what a sweep lacks, adds it to all, and returns the sweep's results.
func (o options) complete(s sweep, base setup, all *results, progress io.Writer) (results, error) {
	for {
		setups := s.setups(base, *all)
		next := slices.IndexFunc(setups, func(s setup) bool { return slices.Contains(o.engines, s.Engine) && all.of(s) == nil })
		if next < 0 {
			return all.of(setups...), nil
		}
		done := announce(progress, setups[next])
		r, err := measure(setups[next], o.lookups)
		if done(); err != nil {
			return nil, err
		}
		*all = append(*all, r)
		// Saved each time, so that an interrupted run can be resumed.
		if err := report.SaveJSON(o.out+".json", *all); err != nil {
			return nil, err
		}
	}
}
