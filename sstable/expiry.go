package sstable

import (
	"cmp"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// expirySample estimates when a table's bytes expire, from one record in every
// sampleBytes.
type expirySample struct {
	points      []expiryPoint
	open        expiryPoint // the bytes since the last point
	total       int64
	first, last base.Time
}

type expiryPoint struct {
	at    base.Time
	bytes int64
}

const sampleBytes = 4 << 10

func (s *expirySample) add(at base.Time, bytes int64) {
	if s.total == 0 || at < s.first {
		s.first = at
	}
	s.last = max(s.last, at)
	s.total += bytes
	// Small tables are sampled more finely, or they would have only one point.
	if s.open = (expiryPoint{at, s.open.bytes + bytes}); s.open.bytes >= min(s.total/64, sampleBytes) {
		s.points, s.open = append(s.points, s.open), expiryPoint{}
	}
}

func (s *expirySample) eighths() (times [9]base.Time) {
	points := append(s.points, s.open)
	slices.SortFunc(points, func(a, b expiryPoint) int { return cmp.Compare(a.at, b.at) })
	gone, eighth := int64(0), int64(1)
	for _, p := range points {
		for gone += p.bytes; eighth < 8 && 8*gone >= eighth*s.total; eighth++ {
			times[eighth] = p.at
		}
	}
	times[0], times[8] = s.first, s.last
	return times
}

// ExpiredBytes estimates, from below, how much of ExpiringBytes has expired by now.
func (p *Properties) ExpiredBytes(now base.Time) int64 {
	var eighths int64
	for _, at := range p.Expiries[1:] {
		if at <= now {
			eighths++
		}
	}
	return p.ExpiringBytes * eighths / 8
}

// AnyDead reports whether the table holds anything but live values.
func (p *Properties) AnyDead(now base.Time) bool {
	return p.TombstoneBytes > 0 || p.ExpiringKeys > 0 && p.Expiries[0] <= now
}

// AllDead reports whether the table holds no live value.
func (p *Properties) AllDead(now base.Time) bool {
	return p.Keys == p.Tombstones+p.ExpiringKeys && p.Expiries[8] <= now
}
