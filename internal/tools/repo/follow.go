package repo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine"
	"github.com/siftkv/sift/internal/engine/history"
	"github.com/siftkv/sift/wal"
)

const (
	sendEvery = 500 * time.Millisecond
	// A read-only store keeps the files that it shows, though its writer has removed them.
	refreshEvery   = time.Minute
	fullChunkBytes = 4 << 20
	// A new point bounds the work of a Restore, and lets Prune drop the chunks before it. One is due
	// after an hour, or when the changes since the last are as large as the store, within these limits.
	saveEvery                  = time.Hour
	minSaveBytes, maxSaveBytes = 64 << 20, 1 << 30

	lastSendTime  = time.Second // for what is left when the caller's context ends
	maxRetryDelay = 2 * time.Second
	// A chunk that takes longer than this, and a second for each so many bytes, is sent again.
	chunkTimeout, slowestBytesPerSecond = 30 * time.Second, 16 << 10
)

// follower is a call of Follow. Points are made beside it, so a long Save holds up no change.
type follower struct {
	*session
	store *engine.Store

	last    entry // what the next chunk follows
	pending entry // the next chunk, if data is not empty
	data    bytes.Buffer

	point     Point // the last that this call made
	sentBytes int64 // since that was begun
	saving    chan saved
	savers    sync.WaitGroup
}

type saved struct {
	Point
	err error
}

// Follow saves, and then sends changes until ctx ends or trying again cannot help.
func (r Repo) Follow(ctx context.Context, store *engine.Store) error {
	if _, err := r.keysOf(store); err != nil {
		return err
	}
	f := &follower{session: r.newSession(), store: store}
	inner, stop := context.WithCancel(ctx)
	defer f.savers.Wait()
	defer stop()
	if settings, _ := store.Settings(); settings.HistoryBytes == 0 {
		f.store.Logger.Info("sift: history is off, so the backup will skip moments after a flush or an outage")
	}
	err := f.retry(inner, func() error { return f.resume(inner) })
	for err == nil {
		if f.last.kind == "" {
			err = f.startOver(inner)
		} else if err = f.retry(inner, func() error { return f.stream(inner) }); errors.Is(err, history.ErrGone) {
			f.store.Logger.Info("sift: the changes since the last backup are gone, so a new point is saved", "position", f.last.to)
			err = cmp.Or(base.Sleep(inner, min(time.Until(f.point.Time.Add(sendEvery)), sendEvery)), f.startOver(inner))
		}
	}
	if ctx.Err() == nil {
		return err
	}
	if f.last.kind != "" {
		f.sendRest(ctx)
	}
	return ctx.Err()
}

// retry rides out whatever may pass.
func (f *follower) retry(ctx context.Context, try func() error) error {
	lasting := []error{history.ErrGone, base.ErrClosed, base.ErrKey, base.ErrInvalid, base.ErrCorrupt, base.ErrFailed}
	var logged time.Time
	for delay := maxRetryDelay / 32; ; delay = min(2*delay, maxRetryDelay) {
		err := try()
		if err == nil && !logged.IsZero() {
			f.store.Logger.Info("sift: the backup works again")
		}
		if err == nil || ctx.Err() != nil || slices.ContainsFunc(lasting, func(target error) bool { return errors.Is(err, target) }) {
			return err
		}
		if time.Since(logged) >= time.Minute {
			f.store.Logger.Warn("sift: the backup is failing, and keeps trying", "error", err)
			logged = time.Now()
		}
		if err := base.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// resume goes on from the last chunk, or else from the first point after it that the store's logs
// still reach, so that the time in which nothing was following can be restored too.
func (f *follower) resume(ctx context.Context) error {
	if err := f.store.Refresh(); err != nil {
		return err
	}
	x, err := f.loadAll(ctx)
	if err != nil {
		return err
	}
	now, summary, err := positionOf(f.store)
	if err = cmp.Or(err, x.checkOwner(summary.Store)); err != nil {
		return err
	}
	lastChunk := newest(x.ofKind(chunk))
	for _, e := range x.live {
		if byOrder(e, lastChunk) < 0 || e.kind == floor || e.writer == 0 || e.dataKey != f.store.Keys.Current() || !hasPassed(summary, now, e.to) {
			continue
		}
		if chain := x.chain(e, Latest, nil); chain[0].kind != point || x.firstLost(chain) != nil {
			continue
		}
		if e.to == now || f.logsReach(ctx, e.to) {
			f.last = e
			f.startSave(ctx)
			break
		}
	}
	return nil
}

// logsReach reports whether the commit after a position can be read.
func (f *follower) logsReach(ctx context.Context, after base.Position) bool {
	feed := f.store.NewFeed(after)
	defer feed.Close()
	return feed.Read(ctx, after.Commit+1, func(base.Position, wal.Record) bool { return false }) == nil
}

func (f *follower) startSave(ctx context.Context) {
	if f.saving != nil {
		return
	}
	result := make(chan saved, 1)
	f.saving, f.sentBytes = result, 0
	f.savers.Go(func() {
		var s saved
		s.err = f.retry(ctx, func() (err error) {
			s.Point, err = f.save(ctx, f.store, true)
			return err
		})
		result <- s
	})
}

func (f *follower) endSave(s saved) error {
	if f.saving = nil; s.err == nil {
		f.point = s.Point
		f.store.Logger.Info("sift: saved a backup", "position", s.Position, "bytes", s.Bytes, "new_bytes", s.NewBytes)
	}
	return s.err
}

// startOver goes on from a new point. One that is under way will do if it is ahead.
func (f *follower) startOver(ctx context.Context) error {
	for fresh := f.saving == nil; ; fresh = true {
		f.startSave(ctx)
		if err := f.endSave(<-f.saving); err != nil {
			return err
		}
		if fresh || f.point.Position.Commit > f.last.to.Commit {
			f.last = f.point.entry
			return nil
		}
	}
}

// stream sends the changes after the last entry until it fails.
func (f *follower) stream(ctx context.Context) error {
	feed := f.store.NewFeed(f.gathered())
	defer feed.Close()
	sending, refreshing := time.Tick(sendEvery), time.Tick(refreshEvery)
	for {
		sentBytes, err := f.sendNew(ctx, feed)
		if err != nil {
			return err
		} else if sentBytes > 0 {
			f.saveIfDue(ctx)
		}
		next := sending
		if sentBytes >= fullChunkBytes {
			next = time.After(0)
		}
		select {
		case <-next:
		case <-refreshing:
			err = f.store.Refresh()
		case s := <-f.saving:
			err = f.endSave(s)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// sendNew sends the changes that have been made so far, or a full chunk of them, and returns the
// size of its last chunk.
func (f *follower) sendNew(ctx context.Context, feed *engine.Feed) (int, error) {
	var failed error
	err := feed.Read(ctx, 0, func(at base.Position, r wal.Record) bool {
		if r.Time == 0 {
			r.Time = f.store.Views.Clock.Now() // Without history, this is all that is known.
		}
		failed = f.add(ctx, at, change{r.Number, r.Time, r.Payload})
		return failed == nil && f.data.Len() < fullChunkBytes
	})
	size := f.data.Len()
	if failed = cmp.Or(failed, ctx.Err()); failed != nil {
		return 0, failed
	}
	return size, cmp.Or(f.send(ctx), err)
}

// gathered returns the position that the pending chunk has reached.
func (f *follower) gathered() base.Position {
	if f.data.Len() == 0 {
		return f.last.to
	}
	return f.pending.to
}

func (f *follower) add(ctx context.Context, at base.Position, c change) error {
	if at.Lineage != f.pending.writer || f.pending.order != 0 {
		if err := f.send(ctx); err != nil {
			return err
		}
	}
	if f.data.Len() == 0 {
		f.pending = entry{
			kind: chunk, session: f.id, store: f.last.store, writer: at.Lineage, dataKey: f.last.dataKey, first: c.time, from: f.last.to,
		}
	}
	f.pending.last, f.pending.to = max(f.pending.last, c.time), at
	return c.write(&f.data)
}

// send publishes the pending chunk. From the first try on, that has an order and never changes.
func (f *follower) send(ctx context.Context) error {
	if f.data.Len() == 0 {
		return nil
	}
	keys, err := f.keysOf(f.store)
	if err != nil {
		return err
	} else if keys.Current() != f.last.dataKey { // Rekey was given the same key again.
		f.data.Reset()
		return history.ErrGone
	}
	f.pending.order = max(f.pending.last, f.last.order+1)
	c := content{metadata{previous: f.last.name()}, keys, true, func(w io.Writer) error {
		_, err := w.Write(f.data.Bytes())
		return err
	}}
	err = f.retry(ctx, func() error {
		ctx, stop := context.WithTimeout(ctx, chunkTimeout+time.Duration(f.data.Len()/slowestBytesPerSecond)*time.Second)
		defer stop()
		return f.publish(ctx, f.pending, c)
	})
	if err == nil {
		f.last, f.sentBytes = f.pending, f.sentBytes+int64(f.data.Len())
		f.data = bytes.Buffer{} // A huge batch must not keep its memory.
	}
	return err
}

// saveIfDue also notices that the last point was pruned, which may leave later chunks nothing to build on.
func (f *follower) saveIfDue(ctx context.Context) {
	if f.saving != nil {
		return
	}
	look, stop := context.WithTimeout(ctx, chunkTimeout)
	defer stop()
	_, err := f.readMetadata(look, string(head)+f.point.entry.name())
	if isMissing(err) || f.last.last >= f.point.entry.last.Add(saveEvery) || f.sentBytes >= min(max(f.point.Bytes, minSaveBytes), maxSaveBytes) {
		f.startSave(ctx)
	}
}

// sendRest sends what was written before ctx ended, if that is quick.
func (f *follower) sendRest(ctx context.Context) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), lastSendTime)
	defer stop()
	feed := f.store.NewFeed(f.gathered())
	defer feed.Close()
	sentBytes, err := fullChunkBytes, error(nil)
	for sentBytes >= fullChunkBytes && err == nil {
		sentBytes, err = f.sendNew(ctx, feed)
	}
	if errors.Is(err, history.ErrGone) {
		_, err = f.save(ctx, f.store, true)
	}
	if err != nil {
		f.store.Logger.Warn("sift: the backup stopped before it had sent every change", "position", f.last.to, "error", err)
	}
}
