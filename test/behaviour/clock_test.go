package behaviour

import (
	"bytes"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/engine"
)

const day = 24 * time.Hour

// A wrongClock is a wall clock that can be set, apart from the time that really passes.
type wrongClock struct{ offset atomic.Int64 }

func (c *wrongClock) set(d time.Duration) { c.offset.Store(int64(d)) }

func openWithWrongClock(t *testing.T) (*store, *wrongClock) {
	c := new(wrongClock)
	return openIn(t, engine.Env{ClockSkew: func() time.Duration { return time.Duration(c.offset.Load()) }}, unsynced), c
}

func (s *store) wantLive(when string, key []byte, want bool) {
	s.t.Helper()
	if live, err := s.Has(key); err != nil || live != want {
		s.t.Errorf("%s, Has(%s) = %t, %v", when, key, live, err)
	}
}

func TestClockThatWasAheadForAMomentLeavesNoTrace(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s, clock := openWithWrongClock(t)
		clock.set(day)
		ok(t, s.PutTTL(key(0), nil, time.Second))
		time.Sleep(time.Second)
		clock.set(0)
		ok(t, s.PutEntry(sift.Entry{Key: key(1), Expires: time.Now().Add(time.Hour)}))
		ok(t, s.PutTTL(key(2), nil, time.Minute))
		for _, entry := range []struct {
			key  []byte
			left time.Duration
		}{{key(2), time.Minute}, {key(1), time.Hour - time.Minute}} {
			time.Sleep(entry.left - 1)
			s.wantLive("just before its time", entry.key, true)
			time.Sleep(time.Nanosecond)
			s.wantLive("at its time", entry.key, false)
		}
	})
}

func TestNothingIsDestroyedWhileTheClockIsAhead(t *testing.T) {
	const n = 100
	copied := func(write func(s *store, dir string)) func(*store) {
		return func(s *store) {
			s.dir = filepath.Join(s.root, "copy")
			write(s, s.dir)
		}
	}
	for name, act := range map[string]func(*store){
		"merges": func(s *store) { s.compact(everything); time.Sleep(time.Minute) },
		"cursors": func(s *store) {
			s.flush()
			s.put("z", "")
			new(oracle).checkScans(s.t.(*testing.T), s, keyRange(0, n))
		},
		"writes":       func(s *store) { ok(s.t, s.PutEntry(sift.Entry{Key: key(0), Expires: time.Now().Add(time.Hour)})) },
		"a checkpoint": copied(func(s *store, dir string) { ok(s.t, s.Checkpoint(s.t.Context(), dir)) }),
		"a stream": copied(func(s *store, dir string) {
			var stream bytes.Buffer
			snapshot := s.snapshot()
			ok(s.t, errorOf(snapshot.WriteTo(&stream)))
			ok(s.t, snapshot.Close())
			ok(s.t, sift.Restore(s.t.Context(), dir, &stream))
		}),
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s, clock := openWithWrongClock(t)
				for i := range n {
					ok(t, s.PutTTL(key(i), nil, time.Hour))
				}
				clock.set(day)
				s.wantLive("by the wrong clock", key(0), false)
				act(s)
				clock.set(0)
				s.reopen()
				for i := range n {
					s.wantLive("once it is right", key(i), true)
				}
			})
		})
	}
}

func TestExpiredKeysStayGoneThroughAShortStepBack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s, clock := openWithWrongClock(t)
		ok(t, s.PutTTL(key(1), nil, time.Second))
		time.Sleep(2 * time.Second)
		s.wantLive("after its time", key(1), false)
		clock.set(-30 * time.Second)
		s.wantLive("after the step", key(1), false)
	})
}
