package base

import (
	"math"
	"sync/atomic"
	"time"
)

// Time is nanoseconds since 1970. Being unsigned, it reaches the year 2554, which
// is past any time.Duration from now.
type Time uint64

// TimeOf converts t, clamping it to what a Time can hold.
func TimeOf(t time.Time) Time {
	switch seconds := t.Unix(); {
	case seconds < 0:
		return 0
	case seconds >= math.MaxUint64/1_000_000_000:
		return math.MaxUint64
	default:
		return Time(seconds)*1e9 + Time(t.Nanosecond())
	}
}

// Std converts t, turning 0 into the zero time.
func (t Time) Std() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.Unix(int64(t/1e9), int64(t%1e9))
}

// Add returns t plus a positive duration, clamped.
func (t Time) Add(d time.Duration) Time { return t + min(Time(d), math.MaxUint64-t) }

// Clock follows the wall clock but never goes back, so that an entry seen to have
// expired stays so.
type Clock struct {
	wall   func() time.Time
	opened time.Time
	// origin is the latest that any reading has implied the opening time to be. It
	// changes only when the wall clock gains, so readers seldom write to it.
	origin atomic.Uint64
	latest atomic.Uint64 // used instead when readings have no monotonic part
}

// NewClock returns a clock that reads wall.
func NewClock(wall func() time.Time) *Clock { return &Clock{wall: wall, opened: wall()} }

// Now returns the current time.
func (c *Clock) Now() Time {
	now := c.wall()
	if now == now.Round(0) { //nolint:staticcheck // Equal ignores the monotonic part, which is the question.
		return raise(&c.latest, TimeOf(now))
	}
	elapsed := max(now.Sub(c.opened), 0)
	return raise(&c.origin, TimeOf(now.Add(-elapsed))).Add(elapsed)
}

func raise(highest *atomic.Uint64, t Time) Time {
	for {
		old := highest.Load()
		if Time(old) >= t || highest.CompareAndSwap(old, uint64(t)) {
			return max(Time(old), t)
		}
	}
}
