package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/history"
	"github.com/siftkv/sift/wal"
)

const (
	// syncPause follows a feed's own sync, so that it leaves the disk to others most of the time.
	syncPause = 3 * time.Millisecond
	// Nothing tells another process of a write to a mapped log, so a feed there has to look. It
	// does so less often while the store is idle.
	minPoll = 10 * time.Millisecond
	maxPoll = 40 * time.Millisecond
)

var errNoHistory = fmt.Errorf("%w: the store keeps no history; Options.HistoryBytes turns it on", base.ErrInvalid)

// Commits passes each commit after a position to yield, with a payload that is lent, until that
// returns false. If through is 0, it waits for more until ctx ends, and needs history to be on.
// Otherwise it stops after that commit, which must have been made and need not be durable.
func (s *Store) Commits(ctx context.Context, after base.Position, through base.Commit, yield func(base.Position, wal.Record) bool) error {
	both, cancel := context.WithCancel(s.open)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	withState := (&files.Watcher{Dir: s.Dir, Keys: s.Keys}).WithState
	feed := history.Feed{Reader: history.Reader{Dir: s.Dir, Keys: s.Keys, At: after}, Await: polling()}
	if s.Writer != nil {
		withState, feed.Await = s.Writer.withState, s.Writer.awaitingDurable()
	}
	if through != 0 {
		feed.Await = stoppingAt(through)
	}
	feed.WithState = func(use func(manifest.State) error) error {
		return withState(func(state manifest.State) error {
			if state.Settings.HistoryBytes == 0 && through == 0 {
				return errNoHistory
			}
			return use(state)
		})
	}
	// AfterFunc is not prompt, and a loop that has cancelled ctx must get nothing more.
	err := cmp.Or(s.open.Err(), ctx.Err())
	if err == nil {
		err = feed.Run(both, func(at base.Position, r wal.Record) bool {
			if !yield(at, r) {
				return false
			}
			if ctx.Err() != nil {
				cancel()
			}
			return true
		})
	}
	switch {
	case err == nil || errors.Is(err, errReached):
		return nil
	case both.Err() != nil || ctx.Err() != nil:
		return cmp.Or(ctx.Err(), base.ErrClosed)
	}
	return err
}

var errReached = errors.New("the last commit has been read")

type await = func(ctx context.Context, after base.Commit) (base.Commit, error)

func stoppingAt(last base.Commit) await {
	return func(_ context.Context, after base.Commit) (base.Commit, error) {
		if after >= last {
			return 0, errReached
		}
		return last, nil
	}
}

func (w *Writer) withState(use func(manifest.State) error) error {
	return files.UntilStable(w.Dir, func(*files.Listing) error { return use(w.Catalog.State()) })
}

func (w *Writer) awaitingDurable() await {
	var notBefore time.Time
	return func(ctx context.Context, after base.Commit) (base.Commit, error) {
		for err := sleep(ctx, time.Until(notBefore)); ; err = ctx.Err() {
			changed := w.Pipeline.Changed()
			if durable := w.Pipeline.Durable(); durable > after || err != nil {
				return durable, err
			}
			if err := w.Dir.Health.Err(); err != nil {
				return 0, err
			}
			if w.Pipeline.Last() > after {
				defer func() { notBefore = time.Now().Add(syncPause) }()
				return w.Logs.SyncBeside(after+1, w.Pipeline.Last)
			}
			select {
			case <-changed:
			case <-ctx.Done():
			case <-w.Dir.Health.Context().Done():
			}
		}
	}
}

func polling() await {
	var pause time.Duration
	var seen base.Commit
	return func(ctx context.Context, after base.Commit) (base.Commit, error) {
		if after != seen {
			seen, pause = after, min(pause, minPoll)
		}
		err := sleep(ctx, pause)
		pause = min(pause+minPoll, maxPoll)
		return 0, err
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
