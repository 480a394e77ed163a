package base

import (
	"sync/atomic"
	"time"
)

const (
	// clockJitter is how far two readings of the wall clock may disagree without its having been set.
	clockJitter = time.Millisecond
	// maxAbsorbedStep is the step back that the clock waits out. A longer one corrects an
	// error, which must not outlive it.
	maxAbsorbedStep = time.Minute
	// trustAfter is how long a new setting must hold to be believed. A machine that started with
	// no idea of the date, or that was suspended, would otherwise never free expired data.
	trustAfter = 24 * time.Hour
)

// Clock tells the time by which entries expire. It is safe for concurrent use.
type Clock struct {
	opened  time.Time
	skew    func() time.Duration
	start   time.Time // the wall time at opening
	setting atomic.Pointer[clockSetting]
}

// clockSetting describes the wall clock since it was last set. Its durations count from opening.
type clockSetting struct {
	offset  time.Duration // of the wall clock from the time that has really passed
	floor   time.Duration // the latest time told before a short step back
	since   time.Duration // when the last long step was seen
	trusted time.Duration // the last offset that held for trustAfter
}

// NewClock starts a clock. For tests, skew may say how wrong the wall clock is.
func NewClock(skew func() time.Duration) *Clock {
	c := &Clock{opened: time.Now(), skew: skew}
	c.start = c.wall(c.opened)
	c.setting.Store(new(clockSetting))
	return c
}

func (c *Clock) wall(t time.Time) time.Time {
	if c.skew != nil {
		t = t.Add(c.skew())
	}
	return t.Round(0) // drops the monotonic reading
}

// Now returns the time for reads. It follows the wall clock, but stands still through a short
// step back, so that an entry seen to have expired stays so.
func (c *Clock) Now() Time {
	now, _ := c.read()
	return TimeOf(c.start.Add(now))
}

// Confirmed returns the time for dropping what has expired. It is Now, unless less time has
// really passed since opening, so a wall clock that is wrong for a while destroys nothing.
func (c *Clock) Confirmed() Time {
	now, passed := c.read()
	return TimeOf(c.start.Add(min(now, passed)))
}

func (c *Clock) read() (now, passed time.Duration) {
	for {
		old, t := c.setting.Load(), time.Now()
		elapsed, wall := t.Sub(c.opened), c.wall(t).Sub(c.start)
		s, expected := *old, elapsed+old.offset
		if elapsed-s.since >= trustAfter {
			s.trusted = s.offset
		}
		step := (wall - expected).Abs()
		if now = max(wall, expected, s.floor); step <= clockJitter {
			return now, elapsed + s.trusted
		}
		if s.offset, s.floor = wall-elapsed, now; now-wall >= maxAbsorbedStep {
			s.floor = wall
		}
		if step >= maxAbsorbedStep {
			s.since = elapsed
		}
		if c.setting.CompareAndSwap(old, new(s)) {
			return s.floor, elapsed + s.trusted
		}
	}
}
