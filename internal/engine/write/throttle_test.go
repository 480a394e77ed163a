package write

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestThrottleDelaysByAMultipleOfTheFlushTime(t *testing.T) {
	const full = 64 << 10
	for name, c := range map[string]struct {
		pressure int
		room     int64
		want     time.Duration
	}{
		"nothing is behind":          {0, full, 0},
		"merges are":                 {2, full, 200 * time.Millisecond},
		"the last eighth":            {0, full / 16, 300 * time.Millisecond},
		"both":                       {2, full / 16, 500 * time.Millisecond},
		"the last 64th, at its most": {0, full / 128, 2 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			var throttle Throttle
			throttle.FlushTook(100*time.Microsecond, 1024)
			throttle.SetPressure(c.pressure)
			start := time.Now()
			for range 1000 {
				throttle.Wait(1024, c.room, full)
			}
			if took := time.Since(start); took > c.want || took < c.want-minSleep || throttle.Stall() != took {
				t.Errorf("%s: 1,000 writes took %v, want %v", name, took, c.want)
			}
		})
	}
}
