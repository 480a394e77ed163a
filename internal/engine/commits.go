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

// Feed reads a store's commits from its logs, each once. It belongs to one goroutine, and must be closed.
type Feed struct {
	store        *Store
	logs         history.Reader
	manifest     files.Watcher // only for a read-only store
	needsHistory bool
	started      bool
}

// Yield takes a commit, whose payload is lent, and reports whether it wants more.
type Yield func(base.Position, wal.Record) bool

// NewFeed returns a feed of the commits after a position.
func (s *Store) NewFeed(after base.Position) *Feed {
	return &Feed{store: s, logs: history.Reader{Dir: s.Dir, Keys: s.Keys, At: after}, manifest: files.Watcher{Dir: s.Dir, Keys: s.Keys}}
}

// withState is a history.WithState.
func (f *Feed) withState(use func(manifest.State) error) error {
	checked := func(state manifest.State) error {
		if f.needsHistory && state.Settings.HistoryBytes == 0 {
			return errNoHistory
		}
		return use(state)
	}
	if w := f.store.Writer; w != nil {
		return files.UntilStable(w.Dir, func(*files.Listing) error { return checked(w.Catalog.State()) })
	}
	return f.manifest.WithState(checked)
}

// Close lets go of the log that is being read.
func (f *Feed) Close() { f.logs.Close() }

// Read yields the next commits, durable or not, through one that has been made, or for 0 all so far.
// After an error the feed is of no more use.
func (f *Feed) Read(ctx context.Context, through base.Commit, yield Yield) error {
	err := f.start(ctx)
	if w := f.store.Writer; w != nil && through == 0 && err == nil {
		// What the log has beyond this may yet be refused.
		if through = w.Pipeline.Last(); through <= f.logs.At.Commit {
			f.Close() // Or it would keep the log's space once a flush is done with it.
			return w.Dir.Health.Err()
		}
	}
	if err == nil {
		var stop error
		err = f.logs.Read(f.withState, through, func(r wal.Record) bool {
			if stop = f.ended(ctx); stop == nil && r.HasValues {
				r.Payload, stop = f.logs.Values().Inflate(r.Payload)
			}
			return stop == nil && yield(f.logs.At, r)
		})
		err = cmp.Or(err, stop)
	}
	return f.explain(ctx, err)
}

func (f *Feed) start(ctx context.Context) error {
	if err := f.ended(ctx); err != nil || f.started {
		return err
	}
	f.started = true
	return f.withState(f.logs.Start)
}

// ended returns an error once ctx has ended or the store has closed.
func (f *Feed) ended(ctx context.Context) error {
	if err := ctx.Err(); err != nil || f.store.open.Err() == nil {
		return err
	}
	return base.ErrClosed
}

// explain turns an error into the caller's.
func (f *Feed) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, base.ErrCorrupt) {
		err = fmt.Errorf("%w: %w", history.ErrGone, err)
	}
	return cmp.Or(f.ended(ctx), err) // A store that is closing gives all manner of errors.
}

// Changes yields each commit after a position, and waits for more until ctx ends. It needs history
// to be on. In the writer's process it yields only what is durable.
func (s *Store) Changes(ctx context.Context, after base.Position, yield Yield) error {
	f := s.NewFeed(after)
	defer f.Close()
	f.needsHistory = true
	waiting, cancel := context.WithCancel(s.open)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	await := polling()
	if s.Writer != nil {
		await = s.Writer.awaitingDurable()
	}
	err := f.explain(ctx, f.start(ctx))
	for more := true; more && err == nil; {
		through, failure := await(waiting, f.logs.At.Commit)
		if failure != nil {
			return f.explain(ctx, failure)
		}
		err = f.Read(ctx, through, func(at base.Position, r wal.Record) bool {
			more = yield(at, r)
			return more
		})
	}
	return err
}

// await returns when there may be commits after the given one. If it knows that there are, it
// returns the last that may be read, and otherwise 0.
type await = func(ctx context.Context, after base.Commit) (base.Commit, error)

func (w *Writer) awaitingDurable() await {
	var notBefore time.Time
	return func(ctx context.Context, after base.Commit) (base.Commit, error) {
		for err := base.Sleep(ctx, time.Until(notBefore)); ; err = ctx.Err() {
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
		err := base.Sleep(ctx, pause)
		pause = min(pause+minPoll, maxPoll)
		return 0, err
	}
}
