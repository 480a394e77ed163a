package txn

import (
	"errors"
	"math"
	"time"

	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/engine/write"
)

// commit compares the reads with the writes since the snapshot, if those are few. Otherwise it reads
// again, while each new write is compared with the reads. So the work grows only with what was
// read, and no history need be kept.
func (t *Txn) commit(held *lease) error {
	m := t.manager
	if len(m.leases.granted()) > 0 {
		start := time.Now()
		if err := m.leases.yield(t.ctx, t.batch.Data, held); err != nil {
			return err
		}
		t.yielded = time.Since(start)
	}
	err := write.ErrStale
	switch {
	case t.reads.empty():
		t.unpin()
		return t.submit(false, held, func(*write.Recent) (bool, error) { return false, nil })
	case !m.diskShort():
		err = t.submit(t.pending.Used, held, func(r *write.Recent) (bool, error) { return r.Since(t.pending.Mark, t.reads.touchedBy) })
	}
	for try := 0; errors.Is(err, write.ErrStale); try++ {
		if t.unpinned {
			return t.noteLoss(ErrConflict)
		}
		err = t.submitWatched(held, try > 0)
	}
	return t.noteLoss(err)
}

func (t *Txn) submit(dependent bool, held *lease, touched func(*write.Recent) (bool, error)) error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	m := t.manager
	t.batch.Share()
	t.write = write.Write{Batch: t.batch, Sync: !t.NoSync, Dependent: dependent, Check: func(r *write.Recent) error {
		if t.validUntil != math.MaxUint64 && m.views.Clock.Now() >= t.validUntil {
			return ErrConflict
		}
		conflict, err := touched(r)
		if conflict {
			return ErrConflict
		}
		if err == nil {
			m.leases.release(held) // The next holder can share this sync.
		}
		return err
	}}
	return m.submit(&t.write)
}

// submitWatched gives up its watch as its write takes its place, unless it is careful. Then it keeps
// the watch in place of the snapshot, and so can also see a refusal through.
func (t *Txn) submitWatched(held *lease, again bool) error {
	m := t.manager
	select {
	case m.watches <- struct{}{}:
	case <-t.ctx.Done():
		return t.ctx.Err()
	}
	careful := again || m.diskShort()
	touched, own, watching := false, false, true
	stop, complete := m.pipeline.Watch(t.pending.Mark, func(data []byte, only write.KeySet) bool {
		if own && !careful {
			watching = false
			<-m.watches
		}
		touched, own = touched || !own && t.reads.touchedBy(data) && (only == nil || t.reads.meets(only)), false
		return watching
	})
	defer func() {
		if watching {
			stop()
			<-m.watches
		}
	}()
	pending := &t.pending
	if !complete {
		pending = new(write.Pending)
		if err := t.reread(pending, careful); err != nil {
			return err
		}
	}
	if careful {
		t.unpin()
	}
	return t.submit(pending.Used, held, func(r *write.Recent) (bool, error) {
		if !watching || pending.Used && r.Voided(pending.Mark) {
			return false, write.ErrStale
		}
		own = !touched // Then the watch sees this write next.
		return touched, nil
	})
}

// reread returns ErrConflict unless the reads give now what they gave at first. It either waits
// for the queued writes or, if it may and can, reads through them and leaves them in pending.
func (t *Txn) reread(pending *write.Pending, wait bool) error {
	m := t.manager
	if wait {
		if err := m.pipeline.Drain(); err != nil {
			return err
		}
	}
	now, queued, err := m.open()
	if err != nil {
		return err
	}
	if !wait && queued.Unknown {
		_ = now.Close() // This is the only close.
		return t.reread(pending, true)
	}
	defer now.Close() //nolint:errcheck // So is this.
	if !wait {
		*pending, now = queued, now.With(read.Additions{Overlay: pending})
	}
	return t.reads.compare(t.ctx, t.snapshot.With(read.Additions{Overlay: &t.pending}), now)
}

// settle waits until the queued writes that were read are applied. Otherwise a transaction that
// writes nothing needs no check, since it saw one moment of the store.
func (t *Txn) settle() error {
	if !t.pending.Used || t.manager.pipeline.Await(t.pending.Mark) {
		return nil
	}
	if t.unpinned { // Its commit has failed, with an error of its own.
		return t.manager.pipeline.Drain()
	}
	return t.noteLoss(t.reread(nil, true))
}

func (t *Txn) noteLoss(err error) error {
	if !t.lost && errors.Is(err, ErrConflict) {
		t.lost = true
		t.manager.conflicts.Add(1)
	}
	return err
}
