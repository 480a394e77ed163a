package durability

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// brief has every kind of step that the longer workloads have.
var brief = workload{name: "brief", keys: 40, keyBytes: 6, valueBytes: 300, script: slices.Concat(
	[]step{(*run).open, (*run).write, (*run).writeNoSync, (*run).sync},
	repeat(2, (*run).writeNoSync, (*run).writeNoSync, (*run).write),
	[]step{(*run).flush, (*run).write, (*run).checkpoint, (*run).compact, (*run).writeNoSync, (*run).close},
	[]step{(*run).open, (*run).write, (*run).waitIdle, (*run).writeNoSync, (*run).close},
)}

// moment is when something happens to a run: before a step, or before an operation that changes the disk.
type moment struct {
	inStep bool
	n      int
}

func (m moment) String() string {
	return fmt.Sprint("before ", map[bool]string{false: "step ", true: "operation "}[m.inStep], m.n)
}

// moments returns all of a workload's, or with -short a sample.
func (w workload) moments(t *testing.T) (all []moment) {
	for n := 1; n < len(w.script); n += stride(13) {
		all = append(all, moment{false, n})
	}
	_, points := w.record(newDisk(t), bounds{acked: allowed{{}}}, w.script)
	for n := 0; n < len(points); n += slowStride(31) {
		all = append(all, moment{true, n})
	}
	return all
}

// disturbed is a run to which something happens once.
type disturbed struct {
	*run
	script  []step // what is left
	steps   int
	at      moment
	disturb func()
	struck  atomic.Bool

	mu         sync.Mutex // holds the store's operations back during the disturbance
	operations int
}

// disturbedAt readies a run. Operations by a relative path are the disturbance's own.
func (w workload) disturbedAt(d disk, at moment, disturb func()) *disturbed {
	r := &disturbed{script: w.script, at: at, disturb: disturb}
	r.run = w.start(d, func(_ *run, op faultfs.Op) faultfs.Fault {
		if os.IsPathSeparator(op.Path[0]) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if op.Mutates() {
				r.reach(moment{true, r.operations})
				r.operations++
			}
		}
		return faultfs.Fault{}
	})
	return r
}

func (r *disturbed) reach(now moment) {
	if now == r.at {
		r.hurry()
		r.disturb()
		r.struck.Store(true)
	}
}

func (r *disturbed) next() error {
	s := r.script[0]
	r.script, r.steps = r.script[1:], r.steps+1
	return r.do(s)
}

// playUntilStruck returns the error of the step in which the moment came, if it did come.
func (r *disturbed) playUntilStruck() (struck bool, err error) {
	for len(r.script) > 0 && !r.struck.Load() {
		must(r.t, err)
		r.mu.Lock()
		r.reach(moment{false, r.steps})
		r.mu.Unlock()
		if !r.struck.Load() {
			err = r.next()
		}
	}
	return r.struck.Load(), err
}

// playOn takes up to n more steps, short of the store's next Open, and passes their errors to check.
func (r *disturbed) playOn(n int, check func(error)) {
	for ; n > 0 && len(r.script) > 0 && r.db != nil; n-- {
		check(r.next())
	}
}
