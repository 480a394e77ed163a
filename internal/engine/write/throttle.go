package write

import (
	"sync"
	"sync/atomic"
	"time"
)

// Throttle slows writers when flushes or merges fall behind. It spreads the wait over many
// writes, so that none has to take all of it. Its zero value delays nothing.
type Throttle struct {
	flushNanosPerKiB atomic.Int64 // of the last full memtable
	pressure         atomic.Int64
	stalled          atomic.Int64

	mu   sync.Mutex
	next time.Time // when the delays handed out so far end
}

const (
	minSleep = time.Millisecond
	maxSleep = 100 * time.Millisecond
)

// FlushTook notes how long the flush of a full memtable took. Delays are multiples of the time
// that flushing the write will take.
func (t *Throttle) FlushTook(took time.Duration, bytes int64) {
	t.flushNanosPerKiB.Store(int64(took) * 1024 / bytes)
}

// SetPressure sets the multiple that stands for how far merges are behind.
func (t *Throttle) SetPressure(multiple int) { t.pressure.Store(int64(multiple)) }

// Pressed reports whether writers are being slowed for merges.
func (t *Throttle) Pressed() bool { return t.pressure.Load() > 0 }

// AddStall counts time that a writer spent waiting elsewhere.
func (t *Throttle) AddStall(d time.Duration) { t.stalled.Add(int64(d)) }

// Stall returns how long writers have waited in all.
func (t *Throttle) Stall() time.Duration { return time.Duration(t.stalled.Load()) }

// Wait delays a write of the given size. room is how much of a memtable of fullBytes can be
// filled before writers must stop for a flush.
func (t *Throttle) Wait(bytes int, room, fullBytes int64) {
	const lastShare = 64
	multiple := t.pressure.Load()
	if room < fullBytes/8 {
		multiple += 3
	}
	if multiple == 0 {
		return
	}
	cost := time.Duration(int64(bytes) * t.flushNanosPerKiB.Load() / 1024)
	delay := time.Duration(multiple) * cost
	if room < fullBytes/lastShare {
		// The last 64th takes as long to fill as a whole flush takes, so even a flush that is
		// twice as slow as usual ends before writers have to stop.
		delay = max(delay, min(lastShare*cost, 2*minSleep))
	}
	t.sleep(delay)
}

func (t *Throttle) sleep(delay time.Duration) {
	now := time.Now()
	t.mu.Lock()
	ahead := min(max(t.next.Sub(now), 0)+delay, maxSleep)
	t.next = now.Add(ahead)
	t.mu.Unlock()
	if ahead >= minSleep {
		time.Sleep(ahead)
		t.AddStall(ahead)
	}
}
