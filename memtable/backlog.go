package memtable

import "sync"

// backlog holds changes back from a tree, until a reader needs them or there are many. A full
// backlog is applied by a helper goroutine, which alone may touch the tree until drain.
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
