// Package userinput reads what people give the commands: keys, durations and moments.
package userinput

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"github.com/siftkv/sift/internal/base"
)

// KeyForms says how a key is written as text.
const KeyForms = "64 hex digits, or 32 bytes in base64"

// DecodeKey returns nil if text is no key.
func DecodeKey(text string) []byte {
	for _, decode := range [...]func(string) ([]byte, error){hex.DecodeString, base64.StdEncoding.DecodeString} {
		if key, err := decode(strings.TrimSpace(text)); err == nil && len(key) == base.KeyBytes {
			return key
		}
	}
	return nil
}

// ReadKey reads a key from a file, raw or as text.
func ReadKey(path string) ([]byte, error) {
	const maxFileBytes = 1 << 10
	file, err := os.Open(path)
	if err != nil && DecodeKey(path) != nil {
		return nil, errors.New("name a file that holds the key, not the key itself")
	} else if err != nil {
		return nil, fmt.Errorf("the key file: %w", err)
	}
	defer file.Close()
	contents, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	switch key := DecodeKey(string(contents)); {
	case err != nil:
		return nil, fmt.Errorf("the key file: %w", err)
	case key != nil:
		return key, nil
	case len(contents) == base.KeyBytes:
		return contents, nil
	}
	return nil, fmt.Errorf("%s must hold 32 raw bytes, %s", path, KeyForms)
}

// Duration reads a positive duration as Go writes it, which may start with days: 7d or 1d12h.
func Duration(text string) (time.Duration, error) {
	var total time.Duration
	var err error
	days, rest, hasDays := strings.Cut(text, "d")
	if hasDays {
		total, err = time.ParseDuration(days + "h")
		if total > math.MaxInt64/24 || strings.ContainsAny(days, "-hms") || strings.ContainsAny(rest, "+-") {
			total, rest = 0, ""
		}
		total *= 24
	} else {
		rest = text
	}
	if err == nil && rest != "" {
		var d time.Duration
		d, err = time.ParseDuration(rest)
		total += d // An overflow is negative.
	}
	if err != nil || total <= 0 {
		return 0, errors.New("want a positive duration with a unit, such as 90s, 1h30m, 7d or 1d12h")
	}
	return total, nil
}

// Moment reads a time, which is local unless it names a zone, or a duration before now.
func Moment(text string) (time.Time, error) {
	if text == "now" {
		return time.Now(), nil
	} else if ago, err := Duration(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly} {
		// To the library, the zero time means the latest.
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil && !t.IsZero() {
			return t, nil
		}
	}
	return time.Time{}, errors.New("want a time such as 2030-01-02T15:04:05Z, a local one such as 2030-01-02T15:04, how long ago such as 90m or 7d, or now")
}
