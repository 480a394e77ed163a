package userinput

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for text, want := range map[string]time.Time{
			"now":                            time.Now(),
			"90m":                            time.Now().Add(-90 * time.Minute),
			"7d":                             time.Now().Add(-7 * 24 * time.Hour),
			"2030-01-02":                     time.Date(2030, 1, 2, 0, 0, 0, 0, time.Local),
			"2030-01-02 15:04":               time.Date(2030, 1, 2, 15, 4, 0, 0, time.Local),
			"2030-01-02T15:04:05.5":          time.Date(2030, 1, 2, 15, 4, 5, 5e8, time.Local),
			"2030-01-02T15:04+02:00":         time.Date(2030, 1, 2, 13, 4, 0, 0, time.UTC),
			"2030-01-02T15:04:05.000000001Z": time.Date(2030, 1, 2, 15, 4, 5, 1, time.UTC),
			"":                               {}, "7": {}, "-1h": {}, "15:04": {}, "2030-13-01": {}, "0001-01-01T00:00:00Z": {},
		} {
			if got, err := Moment(text); !got.Equal(want) || (err != nil) != want.IsZero() {
				t.Errorf("Moment(%q) = %v, %v; want %v", text, got, err, want)
			}
		}
	})
}

func TestDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, "0d1h30m": 90 * time.Minute,
		"": 0, "d": 0, "0d": 0, "1d12": 0, "1h1d": 0, "1d1d": 0, "1d-1h": 0, "-1d48h": 0, "106752d": 0, "106751d24h": 0,
	} {
		if got, err := Duration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("Duration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}
