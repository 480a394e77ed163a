// Compare measures sift beside Pebble, RocksDB, Badger, goleveldb, bbolt and LMDB.
//
//	go run ./compare [flags] [saved.json ...]
//
// Saved results join the report, a later file or the new run replacing the cells
// that it also has. See ../README.md for the method.
package main

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
	"github.com/siftkv/sift/bench/internal/workload"
)

func main() {
	workload.ServeJob()
	if err := run(os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

type options struct {
	suite                              suite
	engines, workloads, data, profiles []string
	override                           dataset.Spec // zero fields, and ValueBytes of -1, change nothing
	repeats                            int
	time, fillCap                      time.Duration
	pace                               workload.Pace
	peerBits                           float64
	spareMiB, dataMiB                  int64
	keep, out                          string
	reportOnly, latency, thorough      bool
	saved                              []string
}

func parseFlags(args []string, stderr io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("compare", flag.ContinueOnError)
	flags.SetOutput(stderr)
	list := func(target *[]string, name, usage string, choices []string) {
		flags.Func(name, fmt.Sprintf("%s: a `list` from %s", usage, strings.Join(choices, ",")), func(text string) error {
			*target = strings.Split(text, ",")
			for _, item := range *target {
				if !slices.Contains(choices, item) {
					return fmt.Errorf("no %q in this build", item)
				}
			}
			return nil
		})
	}
	suiteName := flags.String("suite", "base", "one of "+strings.Join(slices.Sorted(maps.Keys(suites)), ", "))
	list(&o.engines, "engines", "engines (default the suite's; rocksdb and lmdb need -tags rocksdb)", engine.Available())
	list(&o.workloads, "workloads", "workloads, in place of the suite's", workload.Names())
	list(&o.data, "data", "data sets, in place of the suite's", slices.Sorted(maps.Keys(dataSets)))
	list(&o.profiles, "profile", "profiles to write for each workload", []string{"cpu", "mutex", "block", "allocs"})
	flags.IntVar(&o.override.Keys, "keys", 0, "change the data's number of keys")
	flags.Int64Var(&o.dataMiB, "mib", 0, "use no more keys than hold this many MiB of values")
	flags.StringVar((*string)(&o.override.KeyShape), "key-shape", "", "change the data's keys: random, prefix, int, uuid or url")
	flags.IntVar(&o.override.ValueBytes, "value-bytes", -1, "change the data's value size")
	flags.StringVar((*string)(&o.override.ValueKind), "value-kind", "", "change the data's values: half, incompressible or json")
	flags.BoolVar(&o.override.Sequential, "sequential", false, "load in key order")
	flags.IntVar(&o.repeats, "repeats", 0, "runs of each engine, of which the median is reported (default 3, or 1 for the long workloads)")
	flags.BoolVar(&o.thorough, "thorough", false, "repeat a workload even for peers that the first run left far behind")
	flags.DurationVar(&o.time, "time", 0, "time for each workload that is not a fill (default 1s; less in the wide suite; 1m for bursts, 20s for trickle and 3s with a follower); it also cuts a load or overwrites short")
	flags.IntVar(&o.pace.Rate, "rate", 0, "puts a second (default 50,000 in bursts, 200,000 in feed, 20,000 with a follower, and otherwise full speed)")
	flags.DurationVar(&o.pace.Burst, "burst", 4*time.Second, "length of each of the bursts")
	flags.DurationVar(&o.pace.Pause, "pause", 4*time.Second, "pause after each burst, and after each put of trickle")
	flags.IntVar(&o.pace.Passes, "passes", 0, "times that each key is overwritten (default 3, or 1 in the oversize suite)")
	flags.IntVar(&o.pace.ReadRate, "read-rate", 2000, "gets a second beside the writer, half of them for absent keys")
	flags.Float64Var(&o.peerBits, "peer-bits", 0, "filter bits a key for the peers, to give them as many as sift used (default 10)")
	flags.Int64Var(&o.spareMiB, "spare-mib", 2048, "memory that the oversize suite leaves available")
	flags.DurationVar(&o.fillCap, "fill-cap", 0, "stop Badger's and goleveldb's fills after this long (default 10s for each 5M keys or 580 MB, and 6s at least)")
	flags.StringVar(&o.keep, "keep", "", "keep loaded stores in this `directory`, and reuse those that are there")
	flags.StringVar(&o.out, "out", "results/compare", "`prefix` of the .json, .md, .png and .pprof files")
	flags.BoolVar(&o.reportOnly, "report", false, "run nothing, and only report the saved results")
	flags.BoolVar(&o.latency, "latency", false, "print the latency tables, which the .md file always has")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	var ok bool
	if o.suite, ok = suites[*suiteName]; !ok {
		return o, fmt.Errorf("unknown suite %q", *suiteName)
	}
	if p := o.pace; p.Rate < 0 || p.Pause < 0 || p.Passes < 0 || o.time < 0 || o.peerBits < 0 {
		return o, errors.New("-rate, -pause, -passes, -time and -peer-bits cannot be negative")
	}
	if o.pace.Burst <= 0 || o.pace.ReadRate <= 0 || o.spareMiB <= 0 {
		return o, errors.New("-burst, -read-rate and -spare-mib must be positive")
	}
	if o.engines == nil {
		o.engines = slices.DeleteFunc(engine.Available(), func(name string) bool {
			return o.suite.engines != nil && !slices.Contains(o.suite.engines, name)
		})
	}
	o.saved = flags.Args()
	return o, nil
}

// A plan is a job, with no engine yet, and how often each engine runs it.
type plan struct {
	workload.Job
	repeats int
}

// plans returns a plan for each data set.
func (o options) plans() (plans []plan, err error) {
	parts := o.suite.choose(o.workloads)
	if o.data != nil {
		// The workloads are those of the part that has the first data set, if one does.
		i := slices.IndexFunc(parts, func(p part) bool { return slices.Contains(p.data, o.data[0]) })
		parts = []part{parts[max(0, i)]}
		if parts[0].data = o.data; o.workloads != nil {
			parts[0].workloads = o.workloads
		}
	}
	var spareBytes int64
	if o.suite.oversize {
		spareBytes = o.spareMiB << 20
	}
	for _, p := range parts {
		repeats := 3
		if p.once {
			repeats = 1
		}
		for _, name := range p.data {
			data := o.apply(dataSets[name])
			if _, err := dataset.New(data); err != nil {
				return nil, err
			}
			scale := max(float64(data.Keys)/5e6, float64(data.Keys)*float64(data.ValueBytes+16)/580e6, 0.6)
			job := workload.Job{
				Data: data, Workloads: p.workloads, Time: cmp.Or(o.time, p.time), Profiles: o.profiles,
				FillCap:       cmp.Or(o.fillCap, time.Duration(scale*float64(10*time.Second))),
				ProfilePrefix: o.out + "-" + name,
				Pace:          o.pace, PeerBits: o.peerBits, OneCore: p.oneCore, SpareBytes: spareBytes, Uncut: p.uncut,
			}
			plans = append(plans, plan{job, cmp.Or(o.repeats, repeats)})
		}
	}
	return plans, nil
}

func (o options) apply(data dataset.Spec) dataset.Spec {
	data.Keys = cmp.Or(o.override.Keys, data.Keys)
	data.KeyShape = cmp.Or(o.override.KeyShape, data.KeyShape)
	data.ValueKind = cmp.Or(o.override.ValueKind, data.ValueKind)
	data.Sequential = data.Sequential || o.override.Sequential
	if o.override.ValueBytes >= 0 {
		data.ValueBytes = o.override.ValueBytes
	}
	if o.dataMiB > 0 {
		data.Keys = min(data.Keys, max(int(o.dataMiB<<20)/max(data.ValueBytes, 1), data.MinKeys()))
	}
	return data
}

func run(args []string, stdout, stderr io.Writer) error {
	o, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	var all results
	for _, path := range o.saved {
		saved, err := report.LoadJSON[workload.Sample](path)
		if err != nil {
			return err
		}
		all = all.overlay(saved)
	}
	if !o.reportOnly {
		// One engine's failure does not cost the others' results.
		var measured results
		measured, err = o.measure(stderr)
		all = all.overlay(measured)
	}
	return errors.Join(err, o.write(all, stdout))
}

// measure runs the engines in turn, so that a slow spell of the machine hits them alike.
func (o options) measure(progress io.Writer) (measured results, err error) {
	plans, err := o.plans()
	if err != nil {
		return nil, err
	}
	root := o.keep
	if root == "" {
		if root, err = os.MkdirTemp("", "sift-compare-"); err != nil {
			return nil, err
		}
		defer os.RemoveAll(root)
	}
	if o.suite.oversize {
		release, holdErr := workload.HoldMemory(o.spareMiB << 20)
		if holdErr != nil {
			return nil, holdErr
		}
		defer func() { err = errors.Join(err, release()) }()
	}
	start := time.Now()
	record := func(s workload.Sample) {
		measured = append(measured, s)
		fmt.Fprintf(progress, "%6.1fs  %-10s %-22s %s\n", time.Since(start).Seconds(), s.Engine, s.Row, rowNamed(s.Row).unit.format(s.Value))
	}
	for _, plan := range plans {
		job := plan.Job
		dir, profilePrefix := filepath.Join(root, strings.NewReplacer(", ", "-", " ", "-").Replace(job.Data.String())), job.ProfilePrefix
		chosen := job.Workloads
		for repeat := range plan.repeats {
			fmt.Fprintf(progress, "%v: run %d of %d\n", job.Data, repeat+1, plan.repeats)
			for _, name := range o.engines {
				job.Engine, job.Dir, job.ProfilePrefix = name, filepath.Join(dir, name), profilePrefix+"-"+name
				if name != engine.Sift && o.peerBits > 0 { // so that a kept store has the bits too
					job.Dir += fmt.Sprintf("-%g-bits", o.peerBits)
				}
				job.Workloads = slices.DeleteFunc(slices.Clone(chosen), func(w string) bool {
					return repeat > 0 && !o.thorough && measured.outOfContention(job.Data, w, name)
				})
				err = errors.Join(err, workload.Spawn(job, record))
			}
		}
		if o.keep == "" {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	return measured, err
}

func (o options) write(all results, stdout io.Writer) error {
	groups := all.compare()
	if groups == nil {
		return errors.New("there are no results to report")
	}
	var summaries, latencies bytes.Buffer
	for _, group := range groups {
		writeSummary(&summaries, group)
		writeLatencies(&latencies, group)
	}
	fmt.Fprint(stdout, &summaries)
	if o.latency {
		fmt.Fprint(stdout, &latencies)
	}
	return errors.Join(
		report.SaveJSON(o.out+".json", all),
		report.Save(o.out+".md", append(summaries.Bytes(), latencies.Bytes()...)),
		saveChart(o.out+".png", groups),
		all.saveSweep(o.out+"-sizes.png"),
	)
}
