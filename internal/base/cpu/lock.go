package cpu

import "sync"

// Lock takes a lock that is held for about a microsecond. Package sync puts a goroutine to sleep
// much sooner than that, and waking it costs more than the whole wait. So it first tries again,
// for some tens of microseconds.
func Lock(mu *sync.Mutex) { lock(mu, 20_000) }

// LockCrowded is Lock for a shorter hold, and one for which thousands may queue. No try succeeds
// while package sync serves a queue, so long spinning would keep that from ever ending.
func LockCrowded(mu *sync.Mutex) { lock(mu, 500) }

func lock(mu *sync.Mutex, tries int) {
	for range tries {
		if mu.TryLock() {
			return
		}
	}
	mu.Lock()
}
