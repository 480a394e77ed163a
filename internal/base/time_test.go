package base

import (
	"math"
	"testing"
	"time"
)

func TestTimesAreClampedAndNeverWrap(t *testing.T) {
	day := time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)
	for name, right := range map[string]bool{
		"round trip":       TimeOf(day).Std().Equal(day),
		"zero":             TimeOf(time.Time{}) == 0 && Time(0).Std().IsZero(),
		"far future":       TimeOf(day.AddDate(1000, 0, 0)) == math.MaxUint64,
		"longest duration": TimeOf(day).Add(math.MaxInt64).Std().Equal(day.Add(math.MaxInt64)),
		"overflow":         Time(math.MaxUint64-1).Add(time.Hour) == math.MaxUint64,
	} {
		if !right {
			t.Errorf("%s is wrong", name)
		}
	}
}

func TestClockFollowsTheWallButNeverGoesBack(t *testing.T) {
	// One start has a monotonic reading, and the other has none.
	for _, start := range []time.Time{time.Now(), time.Unix(2e9, 0)} {
		wall := start
		clock := NewClock(func() time.Time { return wall })
		for _, step := range []struct{ wall, want time.Duration }{{0, 0}, {5, 5}, {3, 5}, {-9, 5}, {8, 8}} {
			if step.wall < step.want && start != start.Round(0) { //nolint:staticcheck // Equal ignores the monotonic part.
				continue // A monotonic reading cannot go back.
			}
			wall = start.Add(step.wall * time.Hour)
			if got := clock.Now().Std().Sub(start); got != step.want*time.Hour {
				t.Errorf("at %d hours the clock says %v", step.wall, got)
			}
		}
	}
}
