// Soak runs sift, Pebble and RocksDB side by side under one mixed service, each in its
// own process, and charts how they behave over time.
//
//	go run -tags rocksdb ./soak [flags]
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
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
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(args []string, stdout, stderr io.Writer) error {
	job := workload.Job{Data: dataset.Spec{KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half}}
	built := slices.DeleteFunc(engine.Available(), func(name string) bool { return !slices.Contains(engine.InService, name) })
	flags := flag.NewFlagSet("soak", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.DurationVar(&job.Time, "time", 30*time.Minute, "length of the run, after loading")
	flags.DurationVar(&job.Soak.Step, "step", 10*time.Second, "time between samples; each kind of traffic lasts three steps")
	flags.Float64Var(&job.Soak.Scale, "scale", 1, "multiplies every rate")
	flags.IntVar(&job.Data.Keys, "keys", 2e6, "number of keys, of which nine in ten are live")
	engines := flags.String("engines", strings.Join(built, ","), "`list` of engines")
	out := flags.String("out", "results/soak", "`prefix` of the .json, .md and .png files")
	saved := flags.String("report", "", "run nothing, and report the samples in this `file`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if job.Soak.Step <= 0 || job.Time < job.Soak.Step || job.Soak.Scale <= 0 {
		return errors.New("-step and -scale must be positive, and -time at least one step")
	}
	var samples []workload.Sample
	var err error
	if *saved != "" {
		samples, err = report.LoadJSON[workload.Sample](*saved)
	} else {
		samples, err = measure(job, strings.Split(*engines, ","), stderr)
	}
	if samples == nil {
		return errors.Join(err, errors.New("there are no samples to report"))
	}
	// One engine's failure does not cost the others' results.
	var summary bytes.Buffer
	writeSummary(&summary, samples)
	fmt.Fprint(stdout, &summary)
	return errors.Join(err, report.SaveJSON(*out+".json", samples), report.Save(*out+".md", summary.Bytes()), saveChart(*out+".png", samples))
}

func measure(job workload.Job, engines []string, progress io.Writer) (samples []workload.Sample, err error) {
	root, err := os.MkdirTemp("", "sift-soak-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(root)
	var jobs []workload.Job
	for i, name := range engines {
		job.Engine, job.Dir = name, filepath.Join(root, fmt.Sprint(i))
		jobs = append(jobs, job)
	}
	fmt.Fprintf(progress, "loading %v\n", job.Data)
	err = workload.RunSoak(jobs, func(s workload.Sample) {
		if samples = append(samples, s); s.Row == "calls" {
			fmt.Fprintf(progress, "%8v  %-10s %s calls a second\n", s.At, s.Engine, report.Count(s.Value))
		}
	})
	return samples, err
}
