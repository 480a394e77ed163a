package base

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestClockFollowsTheWallAndConfirmsOnlyTimeThatHasPassed(t *testing.T) {
	const second, day = time.Second, 24 * time.Hour
	type step struct{ skew, pass, now, confirmed time.Duration }
	for name, steps := range map[string][]step{
		"steady":                  {{0, 0, 0, 0}, {0, day, day, day}},
		"a day ahead, corrected":  {{day, second, day + second, second}, {0, second, 2 * second, 2 * second}},
		"a day behind, corrected": {{-day, second, second - day, second - day}, {0, second, 2 * second, 2 * second}},
		"a short step back is waited out": {
			{0, 10 * second, 10 * second, 10 * second}, {-59 * second, 0, 10 * second, 10 * second},
			{-59 * second, 58 * second, 10 * second, 10 * second}, {-59 * second, 2 * second, 11 * second, 11 * second},
		},
		"short steps back that add up": {{-40 * second, 0, 0, 0}, {-80 * second, 0, -80 * second, -80 * second}},
		"a setting that holds for a day is believed": {
			{day, 0, day, 0}, {day, day - second, 2*day - second, day - second}, {day, second, 2 * day, 2 * day},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var skew time.Duration
			start, clock := time.Now(), NewClock(func() time.Duration { return skew })
			for i, s := range steps {
				skew = s.skew
				time.Sleep(s.pass)
				if now, confirmed := clock.Now().Std().Sub(start), clock.Confirmed().Std().Sub(start); now != s.now || confirmed != s.confirmed {
					t.Errorf("%s, step %d: now is %v and confirmed %v, want %v and %v", name, i, now, confirmed, s.now, s.confirmed)
				}
			}
		})
	}
}
