package base

import (
	"math"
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
