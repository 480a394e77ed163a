// Package write puts writes in order: into the log, through a sync that concurrent
// writers share, and only then into the memtable, so that no reader sees what a power cut
// could take back.
package write

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/wal"
)

// Log is where records go.
type Log interface {
	Add(wal.Record) error
	Flush() error
	Sync() error
}

// Memtables is where batches go once they are logged.
type Memtables interface {
	Active() *memtable.Memtable
	memtable.Older
}

// Health records a failure of the log, and tells of the store's first failure.
type Health interface {
	Fail(cause error) error
	Err() error
}

// Config connects a pipeline to the rest of a store.
type Config struct {
	Log       Log
	Memtables Memtables
	Health    Health
	// Admit makes room for a batch in the memtable and on the disk, or says why there is none.
	// No other write runs meanwhile, so it may change the memtable and the log. It may wait.
	Admit func(batch []byte) error
	// Applied is told of each batch once readers can see it.
	Applied func(base.Commit, []byte)
}

// ErrConflict is the result of a write whose Valid said no.
var ErrConflict = errors.New("sift: transaction conflict")

// Write is a batch on its way.
type Write struct {
	Data      []byte // may be empty, for a write that only syncs
	UserBytes int
	Sync      bool
	// Valid, if not nil, is asked in log order whether the write may go ahead. It gets the
	// writes that come before it and are not yet applied.
	Valid func(pending []*Write) bool

	err error
}

// group is synced writes that will share a sync. Its first writer does the work.
type group struct {
	writes []*Write
	done   chan struct{}
	asleep sync.WaitGroup // the other writers, until they have seen done
}

// Pipeline is safe for concurrent use.
type Pipeline struct {
	config Config

	last                       atomic.Uint64 // applied
	userBytes, logBytes, syncs atomic.Int64

	turn     sync.Mutex // held by whoever is writing to the log, across its I/O
	synced   base.Commit
	accepted []*Write
	previous *group
	closed   bool

	mu       sync.Mutex
	forming  *group
	expected int // how many writers were busy when the last group finished
}

// New returns a pipeline whose first commit follows last, which is durable.
func New(config Config, last base.Commit) *Pipeline {
	p := &Pipeline{config: config, synced: last}
	p.last.Store(uint64(last))
	return p
}

// Last returns the last commit that readers can see.
func (p *Pipeline) Last() base.Commit { return base.Commit(p.last.Load()) }

// Counts returns the users' bytes, the bytes logged and the log syncs so far.
func (p *Pipeline) Counts() (userBytes, logBytes, syncs int64) {
	return p.userBytes.Load(), p.logBytes.Load(), p.syncs.Load()
}

// Commit returns once w is applied, or has failed. It does not keep w's data.
func (p *Pipeline) Commit(w *Write) error {
	if !w.Sync {
		cpu.Lock(&p.turn)
		p.process([]*Write{w}, false)
		p.turn.Unlock()
		return w.err
	}
	p.mu.Lock()
	g, leads := p.forming, p.forming == nil
	if leads {
		g = &group{writes: make([]*Write, 0, p.expected), done: make(chan struct{})}
		p.forming = g
	}
	if g.writes = append(g.writes, w); !leads {
		g.asleep.Add(1)
	}
	p.mu.Unlock()
	if leads {
		p.lead(g)
	} else {
		<-g.done
		g.asleep.Done()
	}
	return w.err
}

func (p *Pipeline) lead(g *group) {
	p.turn.Lock()
	p.gather(g)
	p.process(g.writes, true)
	p.mu.Lock()
	if p.expected = len(g.writes); p.forming != nil {
		p.expected += len(p.forming.writes)
	}
	p.mu.Unlock()
	p.previous, g.writes = g, nil
	close(g.done)
	p.turn.Unlock()
}

// gather closes a group, once the writers that the last one released have had a moment to
// join. Without that, writers split into two groups that take turns, at half the rate.
func (p *Pipeline) gather(g *group) {
	const patience = 16 // yields with no newcomer, each far shorter than a sync
	if p.previous != nil {
		p.previous.asleep.Wait()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for idle := 0; len(g.writes) < p.expected && idle < patience; idle++ {
		before := len(g.writes)
		p.mu.Unlock()
		runtime.Gosched()
		p.mu.Lock()
		if len(g.writes) > before {
			idle = 0
		}
	}
	p.forming = nil
}

// process gives each write its result.
func (p *Pipeline) process(writes []*Write, sync bool) {
	unusable := p.usable()
	accepted := p.accepted[:0]
	for _, w := range writes {
		if w.err = unusable; w.err == nil && w.hasData() {
			w.err = p.config.Admit(w.Data)
		}
		switch {
		case w.err != nil:
		case w.Valid != nil && !w.Valid(accepted):
			w.err = ErrConflict
		case w.hasData():
			accepted = append(accepted, w)
			p.config.Memtables.Active().Prefetch(w.Data)
		}
	}
	// A group that was refused whole has no one to sync for.
	if slices.ContainsFunc(writes, func(w *Write) bool { return w.err == nil }) {
		if err := p.log(accepted, sync); err == nil {
			p.apply(accepted)
		} else {
			if !errors.Is(err, wal.ErrNoRoom) {
				err = p.config.Health.Fail(err)
			}
			for _, w := range writes {
				w.err = err
			}
		}
	}
	clear(accepted)
	p.accepted = accepted
}

func (w *Write) hasData() bool { return len(w.Data) > 0 }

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
	number := p.Last()
	for _, w := range writes {
		number++
		if err := p.config.Log.Add(wal.Record{Number: number, Synced: p.synced, Payload: w.Data}); err != nil {
			return err
		}
	}
	if !sync && len(writes) > 0 {
		return p.config.Log.Flush()
	}
	if !sync || p.synced == number {
		return nil
	}
	if err := p.config.Log.Sync(); err != nil {
		return err
	}
	p.synced = number
	p.syncs.Add(1)
	return nil
}

func (p *Pipeline) apply(writes []*Write) {
	number, active := p.Last(), p.config.Memtables.Active()
	var userBytes, logBytes int
	for _, w := range writes {
		number++
		active.Apply(number, w.Data, p.config.Memtables)
		p.config.Applied(number, w.Data)
		userBytes += w.UserBytes
		logBytes += wal.RecordHeaderBytes + len(w.Data)
	}
	p.last.Store(uint64(number))
	p.userBytes.Add(int64(userBytes))
	p.logBytes.Add(int64(logBytes))
}

// Pause runs fn between writes, and holds them back until it returns.
func (p *Pipeline) Pause(fn func() error) error {
	p.turn.Lock()
	defer p.turn.Unlock()
	return fn()
}

// Stop waits for the write in progress, and fails later ones with ErrClosed.
func (p *Pipeline) Stop() {
	p.turn.Lock()
	defer p.turn.Unlock()
	p.closed = true
}
