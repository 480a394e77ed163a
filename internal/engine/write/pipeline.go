// Package write puts writes in order: into the log, through a sync that concurrent
// writers share, and only then into the memtable, so that no reader sees what a power cut
// could take back. A write's place in that order is fixed as it joins the queue, so a
// transaction can build on one that still waits for its sync.
package write

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/cpu"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/wal"
)

// Log is where records go.
type Log interface {
	// Add queues a record for the next Flush or Sync. If it writes large values apart, it returns
	// the payload with handles in their place, and the bytes that they took.
	Add(r wal.Record, anyLarge bool) (logged []byte, valueBytes int64, err error)
	Flush() error
	Sync() error
}

// Config connects a pipeline to the rest of a store.
type Config struct {
	Log    Log
	Views  *read.Views
	Health *files.Health
	// Admit makes room for a batch in the memtable and on the disk, or says why there is none.
	// No other write runs meanwhile, so it may change the memtable and the log. It may wait.
	Admit func(batch []byte) error
	// SyncBytes is about the most that shares one sync. Admit knows only of what has been
	// applied, so this is how far a memtable can overfill.
	SyncBytes int
}

// Write is a batch on its way.
type Write struct {
	batch.Batch // may be empty, for a write that only syncs
	Sync        bool
	// Check, if not nil, is asked whether the write may take the next place, and may change it.
	// It holds up every other writer.
	Check func(*Recent) error
	// Dependent says that the write rests on queued ones, and gets ErrStale if any is refused.
	Dependent bool
	// Install, if not nil, makes the next commit durable and visible in place of the log and the
	// memtable, or else changes nothing. Data only covers the keys that it may touch. It needs Sync.
	Install func() error
	// Installed, which goes with Install, tells exactly which keys that touches. It is asked as
	// Check is, and only for a transaction that is committing and has read within Data's range.
	Installed KeySet

	epoch      epoch
	logged     []byte // Data, with handles in place of large values
	valueBytes int64  // that those took in the log
	err        error
}

func (w *Write) hasData() bool { return len(w.Data) > 0 }

// group is writes that will share a sync. Its first writer does the work.
type group struct {
	writes  []*Write
	checked bool // one of them has a Check
	done    chan struct{}
	asleep  sync.WaitGroup // its writers, until they have seen done
}

// Pipeline is safe for concurrent use.
type Pipeline struct {
	config Config

	last, durable              atomic.Uint64 // commits
	refused                    atomic.Uint64 // writes that had a place and got no commit
	userBytes, logBytes, syncs atomic.Int64
	changed                    atomic.Pointer[chan struct{}]

	pausing sync.Mutex // held across Pause, and taken before the turn

	turn     sync.Mutex // held by whoever is writing to the log, across its I/O
	accepted []*Write
	joined   []byte // empty between groups
	closed   bool

	mu       sync.Mutex // held across no I/O but that of Write.Installed
	recent   Recent
	forming  *group
	previous *group
}

// New returns a pipeline whose first commit follows last, which is durable.
func New(config Config, last base.Commit) *Pipeline {
	p := &Pipeline{config: config, previous: &group{done: make(chan struct{})}}
	close(p.previous.done)
	p.recent = Recent{last: Place(last), forgotten: Place(last), maxBytes: config.SyncBytes}
	p.last.Store(uint64(last))
	p.durable.Store(uint64(last))
	return p
}

// Last returns the last commit that readers can see.
func (p *Pipeline) Last() base.Commit { return base.Commit(p.last.Load()) }

// Durable returns the last commit that readers can see and that a sync of the log covers.
func (p *Pipeline) Durable() base.Commit { return base.Commit(p.durable.Load()) }

// Changed returns a channel that is closed when Last or Durable next advances, or at Stop.
func (p *Pipeline) Changed() <-chan struct{} {
	for {
		if c := p.changed.Load(); c != nil {
			return *c
		}
		p.changed.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

func (p *Pipeline) announce() {
	if p.changed.Load() != nil {
		close(*p.changed.Swap(nil))
	}
}

// Counts returns the users' bytes, the bytes logged and the log syncs so far.
func (p *Pipeline) Counts() (userBytes, logBytes, syncs int64) {
	return p.userBytes.Load(), p.logBytes.Load(), p.syncs.Load()
}

// Commit returns once w is applied, or has failed. It does not keep w's data.
func (p *Pipeline) Commit(w *Write) error {
	if w.Sync {
		cpu.LockCrowded(&p.mu)
		return p.join(w)
	}
	cpu.Lock(&p.turn)
	cpu.LockCrowded(&p.mu)
	// A plain write need not wait for the sync of other plain writes.
	overtakes := p.forming != nil
	if overtakes && (p.forming.checked || w.Check != nil) {
		p.turn.Unlock()
		return p.join(w)
	}
	if w.err = p.place(w); overtakes {
		p.recent.void()
	}
	p.mu.Unlock()
	if w.err == nil {
		p.process([]*Write{w}, false)
	}
	p.turn.Unlock()
	return w.err
}

func (p *Pipeline) place(w *Write) error {
	if w.Check != nil {
		if err := w.Check(&p.recent); err != nil {
			return err
		}
	}
	if w.epoch = p.recent.epoch; w.hasData() {
		p.recent.add(w, p.Done())
	}
	return nil
}

// join commits w with the next group. It is called with mu held, and releases it.
func (p *Pipeline) join(w *Write) error {
	if err := p.place(w); err != nil {
		p.mu.Unlock()
		return err
	}
	g, previous, leads := p.forming, p.previous, p.forming == nil
	if leads {
		g = &group{done: make(chan struct{})}
		p.forming = g
	}
	g.writes, g.checked = append(g.writes, w), g.checked || w.Check != nil
	g.asleep.Add(1)
	p.mu.Unlock()
	if leads {
		// Let the last group's writers wake and come back. Otherwise writers split into two groups
		// that take turns, at half the rate. To yield instead would wait for every busy goroutine.
		previous.asleep.Wait()
		p.lead(g)
	} else {
		<-g.done
	}
	g.asleep.Done()
	return w.err
}

func (p *Pipeline) lead(g *group) {
	p.turn.Lock()
	cpu.LockCrowded(&p.mu)
	rest := g.writes
	p.forming, p.previous, g.writes = nil, g, nil
	p.mu.Unlock()
	for len(rest) > 0 {
		if rest[0].Install != nil {
			p.install(rest[0])
			rest = rest[1:]
			continue
		}
		n := 0
		for bytes := 0; n < len(rest) && bytes < p.config.SyncBytes && rest[n].Install == nil; n++ {
			bytes += len(rest[n].Data)
		}
		p.process(rest[:n], true)
		rest = rest[n:]
	}
	cpu.LockCrowded(&p.mu)
	p.recent.trim(p.Done())
	p.mu.Unlock()
	p.turn.Unlock()
	close(g.done)
}

func (p *Pipeline) install(w *Write) {
	if w.err = p.usable(); w.err == nil {
		w.err = w.Install()
	}
	if w.err != nil {
		p.void()
		p.refused.Add(1)
		return
	}
	p.durable.Store(p.last.Add(1))
	p.announce()
}

// process gives each write its result.
func (p *Pipeline) process(writes []*Write, sync bool) {
	unusable := p.usable()
	accepted, placed := p.accepted[:0], 0
	for _, w := range writes {
		if w.err = unusable; !w.hasData() {
			continue
		}
		if placed++; w.Dependent && w.epoch != p.recent.epoch {
			w.err = ErrStale // No later write has seen it, unless it is stale too.
			continue
		}
		if w.err == nil {
			w.err = p.config.Admit(w.Data)
		}
		if w.err != nil {
			p.void()
			continue
		}
		accepted = append(accepted, w)
		p.config.Views.Active().Prefetch(w.Data)
	}
	// A group that was refused whole has no one to sync for.
	if slices.ContainsFunc(writes, func(w *Write) bool { return w.err == nil }) {
		if err := p.log(accepted, sync); err == nil {
			p.apply(accepted, sync)
			placed -= len(accepted)
		} else {
			p.fail(writes, err)
		}
	}
	if placed > 0 {
		p.refused.Add(uint64(placed))
	}
	clear(accepted)
	p.accepted = accepted
}

func (p *Pipeline) fail(writes []*Write, err error) {
	if !errors.Is(err, wal.ErrNoRoom) {
		err = p.config.Health.Fail(err)
	}
	for _, w := range writes {
		w.err = err
	}
	p.void()
}

// void needs the turn, so whoever has that may read the epoch.
func (p *Pipeline) void() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recent.void()
}

func (p *Pipeline) usable() error {
	if p.closed {
		return base.ErrClosed
	}
	return p.config.Health.Err()
}

func (p *Pipeline) log(writes []*Write, sync bool) error {
	if err := p.config.Health.Err(); err != nil {
		return err // Admit may have met it.
	}
	number, synced := p.Last(), p.Durable()
	for _, w := range writes {
		number++
		var err error
		w.logged, w.valueBytes, err = p.config.Log.Add(wal.Record{Number: number, Synced: synced, Payload: w.Data}, w.AnyLarge)
		if err != nil {
			return err
		}
	}
	if !sync && len(writes) > 0 {
		return p.config.Log.Flush()
	}
	if !sync || synced == number {
		return nil
	}
	if err := p.config.Log.Sync(); err != nil {
		return err
	}
	p.syncs.Add(1)
	return nil
}

const maxJoinedBytes = 24 << 10

func (p *Pipeline) apply(writes []*Write, synced bool) {
	number, active := p.Last(), p.config.Views.Active()
	var userBytes, logBytes int64
	joined := p.joined
	for i, w := range writes {
		number++
		// The memtable takes a few hundred records at once far quicker than one by one.
		data := w.logged
		if next := i + 1; next < len(writes) && len(joined)+len(data)+len(writes[next].logged) <= maxJoinedBytes {
			joined = append(joined, data...)
		} else if w.Shared && len(data) > maxJoinedBytes {
			active.Take(number, data, p.config.Views)
		} else {
			if len(joined) > 0 {
				data = append(joined, data...)
				joined = data[:0]
			}
			active.Apply(number, data, p.config.Views)
		}
		userBytes += int64(w.UserBytes)
		logBytes += int64(wal.RecordHeaderBytes+len(w.logged)) + w.valueBytes
		w.logged = nil
	}
	p.joined = joined
	if p.last.Store(uint64(number)); synced {
		p.durable.Store(uint64(number))
	}
	p.userBytes.Add(userBytes)
	p.logBytes.Add(logBytes)
	p.announce()
}

// Pause runs fn between writes, and holds them back until it returns.
func (p *Pipeline) Pause(fn func() error) error {
	p.pausing.Lock()
	defer p.pausing.Unlock()
	if p.turn.Lock(); p.closed {
		p.turn.Unlock() // Writers need it only to be refused, which must not wait for Close's flush.
	} else {
		defer p.turn.Unlock()
	}
	return fn()
}

// Stop waits for the write in progress, and fails later ones with ErrClosed.
func (p *Pipeline) Stop() {
	p.turn.Lock()
	defer p.turn.Unlock()
	p.closed = true
	p.announce()
}
