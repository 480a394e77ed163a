package upkeep

import (
	"math"
	"sync"
	"time"
)

const never = time.Duration(math.MaxInt64)

// alarm calls a function at the earliest of the times that have been asked for, one call at a time.
// Between calls it has no goroutine.
type alarm struct {
	call    func()
	calling sync.WaitGroup

	mu            sync.Mutex
	timer         *time.Timer
	due           time.Time // zero if no call is wanted
	busy, stopped bool
}

// within asks for a call after at most d.
func (a *alarm) within(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if due := time.Now().Add(d); d != never && (a.due.IsZero() || due.Before(a.due)) {
		a.due = due
		a.arm()
	}
}

func (a *alarm) arm() {
	switch {
	case a.busy || a.stopped || a.due.IsZero():
	case a.timer == nil:
		a.timer = time.AfterFunc(time.Until(a.due), a.fire)
	default:
		a.timer.Reset(time.Until(a.due))
	}
}

func (a *alarm) fire() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.busy || a.stopped {
		return
	}
	a.busy, a.due = true, time.Time{}
	a.calling.Add(1)
	defer a.calling.Done()
	a.mu.Unlock()
	a.call()
	a.mu.Lock()
	a.busy = false
	a.arm()
}

// stop returns once no call is running, and none will.
func (a *alarm) stop() {
	a.mu.Lock()
	if a.stopped = true; a.timer != nil {
		a.timer.Stop()
	}
	a.mu.Unlock()
	a.calling.Wait()
}
