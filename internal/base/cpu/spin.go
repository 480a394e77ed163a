package cpu

import "runtime"

// Spin calls try until it succeeds, for a few tens of microseconds at most. It is for taking
// a lock that is held for about one. Package sync parks a goroutine much sooner than that,
// and waking it can cost more than the whole wait.
func Spin(try func() bool) bool {
	const tries = 1000
	for range tries {
		if try() {
			return true
		}
		if runtime.NumCPU() == 1 {
			break
		}
		pause()
	}
	return false
}
