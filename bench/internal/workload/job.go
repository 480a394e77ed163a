// Package workload runs workloads against one engine, in a process of its own.
package workload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
)

// Job is the work of one process.
type Job struct {
	Engine    string
	Data      dataset.Spec
	Workloads []string
	Dir       string        // for this engine and data set alone; a loaded store there is reused
	Time      time.Duration // for each workload that is not a fixed amount of work
	FillCap   time.Duration // after which the slower peers' fills stop putting
	Profiles  []string      // "cpu", "mutex", "block" or "allocs"
	// ProfilePrefix starts the profiles' paths.
	ProfilePrefix string
	// Crash makes the process write to the scratch store and exit without closing it.
	Crash bool
}

// Sample is one measurement of one row.
type Sample struct {
	Data   dataset.Spec
	Row    string
	Engine string
	Value  float64 // in the row's unit

	P50, P99, P999, Longest time.Duration `json:",omitempty"`
	CollectorShare          float64       `json:",omitempty"` // of the process's CPU time
	// Partial marks a fill that reached its cap, and so had a smaller store to keep up.
	Partial bool            `json:",omitempty"`
	Path    engine.ReadPath `json:",omitempty"`
}

const jobVariable = "SIFT_BENCH_JOB"

// Spawn runs a job in a new process of this program, which must call [ServeJob]
// first, and passes on each sample as it is measured.
func Spawn(job Job, emit func(Sample)) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(job)
	if err != nil {
		return err
	}
	var stderr bytes.Buffer
	child := exec.Command(self)
	child.Env, child.Stderr = append(os.Environ(), jobVariable+"="+string(encoded)), &stderr
	stdout, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	for samples := json.NewDecoder(stdout); err == nil; {
		var sample Sample
		if err = samples.Decode(&sample); err == nil {
			emit(sample)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	stdout.Close()
	if err = errors.Join(err, child.Wait()); err != nil {
		return fmt.Errorf("%s on %v: %w\n%s", job.Engine, job.Data, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return nil
}

// ServeJob runs the job and exits, if [Spawn] started this process.
func ServeJob() {
	encoded, ok := os.LookupEnv(jobVariable)
	if !ok {
		return
	}
	var job Job
	err := json.Unmarshal([]byte(encoded), &job)
	if err == nil {
		out := json.NewEncoder(os.Stdout)
		// If the parent is gone, the write raises SIGPIPE and ends this process too.
		err = job.run(func(s Sample) { _ = out.Encode(s) })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (job Job) run(emit func(Sample)) (err error) {
	s := &session{Job: job, emit: emit}
	if s.engine, err = engine.Named(job.Engine); err != nil {
		return err
	}
	if s.data, err = dataset.New(job.Data); err != nil {
		return err
	}
	if job.Crash {
		return s.writeAndAbandon()
	}
	if err := os.MkdirAll(job.Dir, 0o755); err != nil {
		return err
	}
	for _, w := range workloads {
		if !slices.Contains(job.Workloads, w.name) {
			continue
		}
		err := job.profile(w.name, func() error { return w.run(s, w.name) })
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return s.discard()
}

// profile runs a workload under the job's profiles. The CPU profile covers that
// workload with its preparation, and the others the process so far.
func (job Job) profile(workload string, run func() error) (err error) {
	for _, kind := range job.Profiles {
		path := fmt.Sprintf("%s-%s.%s.pprof", job.ProfilePrefix, workload, kind)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		f, createErr := os.Create(path)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, f.Close()) }()
		switch kind {
		case "cpu":
			if err := pprof.StartCPUProfile(f); err != nil {
				return err
			}
			defer pprof.StopCPUProfile()
			continue
		case "mutex":
			runtime.SetMutexProfileFraction(1)
		case "block":
			runtime.SetBlockProfileRate(int(time.Microsecond))
		case "allocs":
		default:
			return fmt.Errorf("unknown profile %q", kind)
		}
		defer func() { err = errors.Join(err, pprof.Lookup(kind).WriteTo(f, 0)) }()
	}
	return run()
}
