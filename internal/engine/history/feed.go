package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// Feed reads a store's commits as they come.
type Feed struct {
	Reader
	// WithState calls use with the manifest's state, and again if a writer may have disturbed it.
	WithState func(use func(manifest.State) error) error
	// Await returns when there may be commits after the given one. If it knows that there are, it
	// returns the last that may be read. Otherwise it returns 0, and all that the logs hold counts.
	Await func(ctx context.Context, after base.Commit) (base.Commit, error)
}

// Run passes each commit after At to yield, until that returns false or there is an error.
func (f *Feed) Run(ctx context.Context, yield func(base.Position, wal.Record) bool) error {
	defer f.Close()
	err := f.run(ctx, yield)
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err() // A store that is closing gives all manner of errors.
	case errors.Is(err, base.ErrCorrupt):
		return fmt.Errorf("%w: %w", ErrGone, err)
	}
	return err
}

func (f *Feed) run(ctx context.Context, yield func(base.Position, wal.Record) bool) error {
	if err := f.WithState(f.Start); err != nil {
		return err
	}
	for {
		before := f.At
		limit, err := f.Await(ctx, before.Commit)
		if err != nil {
			return err
		}
		f.tail.Forget()
		for limit == 0 || f.At.Commit < limit {
			record, ok, err := f.Next()
			// The manifest costs more to look at than a log, so leave it while this log is still growing.
			if !ok && err == nil && (limit > 0 || f.At == before || f.At.Commit <= f.state.Flushed) {
				err = f.WithState(func(state manifest.State) (err error) {
					record, ok, err = f.Advance(state, limit)
					return err
				})
			}
			if ok && record.HasValues {
				record.Payload, err = f.tail.Values().Inflate(record.Payload)
			}
			if err != nil || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
			if !ok {
				break
			}
			if !yield(f.At, record) {
				return nil
			}
		}
	}
}
