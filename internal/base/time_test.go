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
