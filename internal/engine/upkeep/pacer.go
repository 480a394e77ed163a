package upkeep

import (
	"runtime"
	"runtime/metrics"
	"time"
)

// minTurn is about how long a goroutine that wakes may wait for a flush or a merge.
const minTurn = 20 * time.Microsecond

// pacer shares a processor between long work and the rest of the program. Go alone would let the
// work run for 10 ms at a time. Its zero value is ready.
type pacer struct {
	since   time.Time // when this turn began
	turn    time.Duration
	running [1]metrics.Sample
}

// pace lets other goroutines run, if the work has had its turn.
func (p *pacer) pace() {
	if time.Since(p.since) < p.turn {
		return
	}
	start := time.Now()
	if p.everyProcessorIsBusy() { // Otherwise nobody waits, and a yield would only wake a thread.
		runtime.Gosched()
	}
	// A yield waits behind every busy goroutine, so the next turn must make up for that or the work
	// would starve. Half, so that two workers do not keep each other's turns long.
	p.since = time.Now()
	p.turn = max(p.since.Sub(start)/2, minTurn)
}

func (p *pacer) everyProcessorIsBusy() bool {
	p.running[0].Name = "/sched/goroutines/running:goroutines"
	metrics.Read(p.running[:])
	return p.running[0].Value.Uint64() >= uint64(runtime.GOMAXPROCS(0))
}
