package cpu

import "sync"

// Lock takes a lock that is held for about a microsecond. Package sync puts a goroutine to sleep
// much sooner than that, and waking it costs more than the whole wait. So it first tries again,
// for some tens of microseconds.
func Lock(mu *sync.Mutex) {
	const tries = 20_000
	for range tries {
		if mu.TryLock() {
			return
		}
	}
	mu.Lock()
}
