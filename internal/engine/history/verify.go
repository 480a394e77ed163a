package history

import (
	"cmp"
	"context"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// Verify reads every commit that the kept logs should hold, while a writer may be dropping the oldest.
func Verify(ctx context.Context, dir vfs.Dir, keys *base.Keys) error {
	r := Reader{Dir: dir, Keys: keys}
	var last base.Commit // fixed at the start, or a busy writer could keep this going
	return (&files.Watcher{Dir: dir, Keys: keys}).WithState(func(state manifest.State) error {
		if len(state.History) == 0 {
			return nil
		}
		last, r.At = cmp.Or(last, state.Flushed), state.At(max(r.At.Commit, state.History[0].First-1))
		defer r.Close()
		return cmp.Or(r.Read(Fixed(state), min(last, state.Flushed), func(wal.Record) bool { return ctx.Err() == nil }), ctx.Err())
	})
}
