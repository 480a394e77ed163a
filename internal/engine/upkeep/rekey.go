package upkeep

import (
	"cmp"
	"context"
	"sync"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files/manifest"
)

// Each rekey adds a log to those of the memtable, so this many start a flush.
const maxLogs = 8

// Rekey moves the store to next's user key, and all later writes to a new data key. If it fails,
// the old key still holds, unless the store has failed.
func (u *Upkeep) Rekey(ctx context.Context, next *base.Keys) error {
	return u.call(ctx, func(ctx context.Context) (result error) {
		// Once the change has begun, the caller must learn how it ended, even if ctx ends first.
		var decide sync.Once
		err := u.pause(ctx, func() error {
			// A flush in progress is about to replace the logs too.
			_, err := u.flusher.awaitFlushed(ctx, u.writers.Last()+1)
			if err == nil {
				decide.Do(func() { result = u.rekey(ctx, next) })
			}
			return err
		})
		decide.Do(func() { result = err })
		return result
	})
}

func (u *Upkeep) rekey(ctx context.Context, next *base.Keys) error {
	if !u.Logs.Writable() {
		return u.space.errFull()
	}
	// Records in the new logs will vouch for these.
	if err := u.Logs.Sync(); err != nil {
		return u.Dir.Health.Fail(err)
	}
	err := u.Dir.Keys.Rotate(next, func(keys *base.Keys) error {
		return u.Logs.Renew(keys, func(logs []manifest.Log) error { return u.Catalog.Rekey(keys, logs, u.Views.SetTree) })
	})
	if err == nil && len(u.Catalog.State().Logs) > maxLogs {
		_ = u.flusher.seal(ctx) // It has nothing to wait for.
	}
	// The old key opens the old manifest, so that must not come back in a power cut.
	if refusal := cmp.Or(u.Dir.Sweep(), u.Dir.Sync()); err == nil && refusal != nil {
		u.Logger.Warn("sift: files under the old key are not removed yet", "error", refusal)
	}
	return err
}
