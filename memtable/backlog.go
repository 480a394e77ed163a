package memtable

import "sync"

// backlog is changes that wait to enter a tree, until a reader needs them or there are many. A
// full backlog is left to another goroutine, and the tree is that one's alone until drain.
type backlog[T any] struct {
	queue      []T // oldest first
	handedOver []T // older than queue, and on their way into the tree
	helper     sync.WaitGroup
	apply      func([]T)
}

func (b *backlog[T]) add(change T, limit int) {
	if b.queue = append(b.queue, change); len(b.queue) < limit {
		return
	}
	b.helper.Wait()
	full := b.queue
	b.queue, b.handedOver = b.handedOver[:0], full
	b.helper.Go(func() { b.apply(full) })
}

// within reports whether the tree may be read, and lacks at most n changes.
func (b *backlog[T]) within(n int) bool { return len(b.queue) <= n && len(b.handedOver) == 0 }

// drain leaves every change in the tree, and the tree to the caller.
func (b *backlog[T]) drain() {
	if len(b.handedOver) > 0 {
		b.helper.Wait()
		b.handedOver = b.handedOver[:0]
	}
	if len(b.queue) > 0 {
		b.apply(b.queue)
		b.queue = b.queue[:0]
	}
}
