package base

import "sync/atomic"

// Bell lets busy code wake background work that sleeps. Unless someone is listening, a ring costs
// one load. Its zero value is ready.
type Bell struct{ listener atomic.Pointer[func()] }

// Listen has the next Ring call wake, which must not block.
func (b *Bell) Listen(wake func()) { b.listener.Store(&wake) }

// Ring calls the listener, if there is one, and forgets it.
func (b *Bell) Ring() {
	if b.listener.Load() != nil {
		b.ring()
	}
}

func (b *Bell) ring() {
	if wake := b.listener.Swap(nil); wake != nil {
		(*wake)()
	}
}
