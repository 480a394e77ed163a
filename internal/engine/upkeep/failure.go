package upkeep

import (
	"fmt"
	"time"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 10 * time.Second
)

// failure is the retry state of one kind of work. The scheduler's lock guards it.
type failure struct {
	err     error // until the work next succeeds
	last    error
	total   int
	backoff time.Duration
	timer   *time.Timer // not nil while backing off
}

func (s *Scheduler) fail(f *failure, what string, cause error) {
	f.retryNow()
	f.err = fmt.Errorf("sift: %s failed: %w", what, cause)
	f.last = f.err
	f.total++
	f.backoff = min(max(2*f.backoff, firstBackoff), maxBackoff)
	total := f.total
	f.timer = time.AfterFunc(f.backoff, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if f.total == total {
			f.timer = nil
			s.changed.Broadcast()
		}
	})
}

func (f *failure) backingOff() bool { return f.timer != nil }

func (f *failure) retryNow() {
	if f.timer != nil {
		f.timer.Stop()
		f.timer = nil
	}
}

func (f *failure) clear() { f.err, f.backoff = nil, 0 }
