// Package workload runs workloads against one engine, in a process of its own.
package workload

import (
	"errors"
	"fmt"
	"os"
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
	Pace          Pace
	Soak          Soak
	PeerBits      float64 // filter bits a key for every engine but sift; 0 means the default
	OneCore       bool    // the process may use only one processor
	SpareBytes    int64   // if not 0, another process holds all the memory but this much
	Uncut         bool    // Time does not cut a load or overwrites short
	Role          role
}

// A role is what a process does for another, in place of workloads.
type role string

const (
	crashing       role = "crash"   // writes to the scratch store, and exits without closing it
	soaking        role = "soak"    // serves mixed traffic beside other processes
	refreshing     role = "refresh" // follows the scratch store by Refresh
	readingChanges role = "changes" // follows it by Changes
	holding        role = "hold"    // holds memory
)

// Sample is one measurement of one row.
type Sample struct {
	Data   dataset.Spec
	Row    string
	Engine string
	Value  float64       // in the row's unit
	At     time.Duration `json:",omitempty"` // from the start of a soak

	P50, P99, P999, Longest time.Duration `json:",omitempty"`
	CollectorShare          float64       `json:",omitempty"` // of the process's CPU time
	// Partial marks a fill that reached its cap, and so had a smaller store to keep up.
	Partial bool            `json:",omitempty"`
	Path    engine.ReadPath `json:",omitempty"`
}

func (job Job) run(emit func(Sample)) (err error) {
	if job.Role == holding {
		return hold(job.SpareBytes, emit)
	}
	s := &session{Job: job, emit: emit}
	if s.engine, err = engine.Named(job.Engine); err != nil {
		return err
	}
	if s.data, err = dataset.New(job.Data); err != nil {
		return err
	}
	if err := os.MkdirAll(job.Dir, 0o755); err != nil {
		return err
	}
	switch job.Role {
	case crashing:
		return s.writeAndAbandon()
	case soaking:
		return soak(s)
	case refreshing, readingChanges:
		return follow(s)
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
