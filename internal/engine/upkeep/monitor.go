package upkeep

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/siftkv/sift/internal/base"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 10 * time.Second
)

// monitor is the lock of one kind of background work, the means to wait for that work, and
// its record of failures. Its methods need the lock, except for init, wake, retryIfDue, Err and awaitBegun.
type monitor struct {
	mu         sync.Mutex // never held across I/O
	changed    sync.Cond
	startIfDue func() // starts a goroutine if work is due and none will do it

	begun int   // pieces of work so far
	busy  []int // those in progress, oldest first

	err      error // until the work next succeeds
	lastErr  error
	failures int
	backoff  time.Duration
	retryAt  time.Time // not zero while backing off
	retry    base.Alarm
}

func (m *monitor) init(startIfDue func()) {
	m.changed.L, m.startIfDue, m.retry.Call = &m.mu, startIfDue, m.retryIfDue
}

func (m *monitor) wake() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changed.Broadcast()
}

// announce tells workers, and those who wait for them, of a change.
func (m *monitor) announce() {
	m.changed.Broadcast()
	m.startIfDue()
}

// Err returns why the work is being retried, if it is.
func (m *monitor) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// wait returns once done is true, or with the cause of ctx's end.
func (m *monitor) wait(ctx context.Context, done func() bool) error {
	for watching := false; ctx.Err() == nil && !done(); m.changed.Wait() {
		if !watching {
			watching = true
			defer context.AfterFunc(ctx, m.wake)()
		}
	}
	return context.Cause(ctx)
}

// await is wait for a caller who wants the work done. It has it tried again at once, since the
// caller may have just removed the cause, and returns the next failure.
func (m *monitor) await(ctx context.Context, done func() bool) (err error) {
	m.retryNow()
	before := m.failures
	if err = m.wait(ctx, func() bool { return done() || m.failures > before }); err == nil && !done() {
		err = m.lastErr
	}
	return err
}

// unlocked does a piece of work without the lock.
func (m *monitor) unlocked(work func()) {
	m.begun++
	own := m.begun
	m.busy = append(m.busy, own)
	m.startIfDue()
	m.mu.Unlock()
	work()
	m.mu.Lock()
	m.busy = slices.DeleteFunc(m.busy, func(n int) bool { return n == own })
	m.announce()
}

// awaitBegun waits for the work in progress, but not for any that starts later.
func (m *monitor) awaitBegun(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	last := m.begun
	return m.wait(ctx, func() bool { return len(m.busy) == 0 || m.busy[0] > last })
}

// fail records a failure, and backs off for longer each time.
func (m *monitor) fail(what string, cause error) {
	m.changed.Broadcast()
	m.err = fmt.Errorf("sift: %s failed: %w", what, cause)
	m.lastErr, m.failures = m.err, m.failures+1
	m.backoff = min(max(2*m.backoff, firstBackoff), maxBackoff)
	m.retryAt = time.Now().Add(m.backoff)
	m.retry.Within(m.backoff)
}

func (m *monitor) backingOff() bool { return !m.retryAt.IsZero() }

func (m *monitor) retryIfDue() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if wait := time.Until(m.retryAt); wait > 0 {
		m.retry.Within(wait)
	} else {
		m.retryNow()
	}
}

func (m *monitor) retryNow() {
	m.retryAt = time.Time{}
	m.announce()
}

func (m *monitor) succeed() { m.err, m.backoff = nil, 0 }
