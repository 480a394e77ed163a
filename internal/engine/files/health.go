package files

import (
	"context"
	"fmt"

	"github.com/siftkv/sift/internal/base"
)

// Health records that a store no longer knows what its files hold: a write to the log or the
// manifest had an unknown outcome, or a file is gone. From then on it takes no writes.
type Health struct {
	ctx  context.Context
	fail context.CancelCauseFunc
}

// NewHealth returns the health of a sound store.
func NewHealth() *Health {
	ctx, fail := context.WithCancelCause(context.Background())
	return &Health{ctx, fail}
}

// Fail records a failure, and returns what Err will.
func (h *Health) Fail(cause error) error {
	h.fail(fmt.Errorf("%w: %w", base.ErrFailed, cause))
	return h.Err()
}

// Err returns the first failure, if there has been one.
func (h *Health) Err() error { return context.Cause(h.ctx) }

// Context returns a context that ends at the first failure, with that as its cause.
func (h *Health) Context() context.Context { return h.ctx }
