package base

import (
	"context"
	"sync"
	"time"
)

// Sleep returns after d, or with ctx's error once that has ended.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// InParallel does each item, so many at a time. It stops at the first error, and returns that.
func InParallel[T any](ctx context.Context, atOnce int, items []T, do func(context.Context, T) error) error {
	inner, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var workers sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for _, item := range items {
		if slots <- struct{}{}; inner.Err() != nil {
			break
		}
		workers.Go(func() {
			if err := do(inner, item); err != nil {
				stop(err)
			}
			<-slots
		})
	}
	workers.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return context.Cause(inner)
}
