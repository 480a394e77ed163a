package upkeep

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/compaction"
)

// throttle spreads a wait over many writes, so that none has to take all of it.
type throttle struct {
	flushNanosPerKiB atomic.Int64 // of the last full memtable
	pressure         atomic.Int64 // from the policy
	slept            atomic.Int64

	mu   sync.Mutex
	next time.Time // when the delays handed out so far end
}

const (
	minSleep = time.Millisecond
	maxSleep = 100 * time.Millisecond
	// While a flush runs, the last of so many parts of the next memtable is stretched over the
	// time of a whole flush. So even one that is twice as slow as usual stops no writer.
	lastPart = 64
)

func (t *throttle) flushTook(took time.Duration, bytes, fullBytes int64) {
	if bytes >= fullBytes {
		t.flushNanosPerKiB.Store(int64(took) * 1024 / bytes)
	}
}

func (s *Scheduler) updatePressure() {
	views := s.config.Catalog.Views
	s.throttle.pressure.Store(int64(s.config.Policy.Pressure(compaction.Situation{Runs: compaction.Runs(views.Current().Tree.Tables), Now: views.Clock.Now()})))
}

// Throttle delays a write of the given size if flushes or merges are falling behind.
func (s *Scheduler) Throttle(bytes int) {
	// The delay is a multiple of the time that flushing those bytes will take.
	multiple, last := s.throttle.pressure.Load(), false
	if memtables := s.config.Catalog.Views.Current().Memtables; len(memtables) > 1 {
		room := s.config.MemtableBytes - memtables[0].Bytes()
		if room < s.config.MemtableBytes/8 {
			multiple, last = multiple+3, room < s.config.MemtableBytes/lastPart
		}
	}
	if multiple == 0 {
		return
	}
	cost := time.Duration(int64(bytes) * s.throttle.flushNanosPerKiB.Load() / 1024)
	delay := time.Duration(multiple) * cost
	if last {
		delay = max(delay, min(lastPart*cost, 2*minSleep))
	}
	s.throttle.wait(delay)
}

func (t *throttle) wait(delay time.Duration) {
	now := time.Now()
	t.mu.Lock()
	ahead := min(max(t.next.Sub(now), 0)+delay, maxSleep)
	t.next = now.Add(ahead)
	t.mu.Unlock()
	if ahead >= minSleep {
		time.Sleep(ahead)
		t.slept.Add(int64(ahead))
	}
}
