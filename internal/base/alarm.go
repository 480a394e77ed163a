package base

import (
	"sync"
	"time"
)

// Alarm calls a function at the earliest of the times that have been asked for, one call at a time.
// Between calls it has no goroutine.
type Alarm struct {
	Call    func()
	calling sync.WaitGroup

	mu            sync.Mutex
	timer         *time.Timer
	due           time.Time // zero if no call is wanted
	busy, stopped bool
}

// Within asks for a call after at most d.
func (a *Alarm) Within(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if due := time.Now().Add(d); a.due.IsZero() || due.Before(a.due) {
		a.due = due
		a.arm()
	}
}

func (a *Alarm) arm() {
	switch {
	case a.busy || a.stopped || a.due.IsZero():
	case a.timer == nil:
		a.timer = time.AfterFunc(time.Until(a.due), a.fire)
	default:
		a.timer.Reset(time.Until(a.due))
	}
}

func (a *Alarm) fire() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.busy || a.stopped {
		return
	}
	a.busy, a.due = true, time.Time{}
	a.calling.Add(1)
	defer a.calling.Done()
	a.mu.Unlock()
	a.Call()
	a.mu.Lock()
	a.busy = false
	a.arm()
}

// Stop returns once no call is running, and none will.
func (a *Alarm) Stop() {
	a.mu.Lock()
	if a.stopped = true; a.timer != nil {
		a.timer.Stop()
	}
	a.mu.Unlock()
	a.calling.Wait()
}
