package workload

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Pace says how hard the service workloads drive a store.
type Pace struct {
	Rate         int           // puts a second; 0 means the workload's own, which may be full speed
	Burst, Pause time.Duration // how long the writer works and rests
	Passes       int           // times that each key is overwritten; 0 means the workload's own
	ReadRate     int           // gets a second
}

// tick is the step of every schedule. Go's timers are no finer in an idle process, and
// without it a busy process would be paced more evenly than an idle one.
const tick = time.Millisecond

// A schedule says when each operation is due, however long the earlier ones took.
type schedule struct {
	rate         int
	burst, pause time.Duration // 0 means one endless burst
}

func (s schedule) perBurst() int { return max(1, int(float64(s.rate)*s.burst.Seconds())) }

// due returns the time of the i-th operation, from the start.
func (s schedule) due(i int) time.Duration {
	var start time.Duration
	if s.burst > 0 {
		start, i = time.Duration(i/s.perBurst())*(s.burst+s.pause), i%s.perBurst()
	}
	return start + (time.Duration(i) * time.Second / time.Duration(s.rate)).Truncate(tick)
}

// await sleeps until the i-th operation is due, and returns when that was.
func (s schedule) await(start time.Time, i int) time.Time {
	due := start.Add(s.due(i))
	time.Sleep(time.Until(due))
	return due
}

// run times each of a worker's operations, until limit of them or the end of the box.
func (s schedule) run(w *Worker, limit int, box time.Duration, op operation) (t timing, err error) {
	t.latency = newHistogram()
	i, start := 0, time.Now()
	for ; err == nil && i < limit && (i == 0 || max(s.due(i), time.Since(start)) < box); i++ {
		s.await(start, i)
		called := time.Now()
		err = op(w, i)
		t.longest = max(t.longest, record(t.latency, called))
	}
	t.done = []int{i}
	return t, err
}

// record adds the time since a moment to a histogram, and returns it.
func record(h *hdrhistogram.Histogram, since time.Time) time.Duration {
	elapsed := time.Since(since)
	_ = h.RecordValue(int64(elapsed)) // fails only beyond an hour
	return elapsed
}

func percentile(h *hdrhistogram.Histogram, percent float64) time.Duration {
	return time.Duration(h.ValueAtPercentile(percent))
}
