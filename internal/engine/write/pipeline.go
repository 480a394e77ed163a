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
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/wal"
)

// Log is where records go.
type Log interface {
	Add(wal.Record) error
	Flush() error
	Sync() error
}

// Generation is a memtable and the log that backs it.
type Generation struct {
	Log      Log
	Memtable *memtable.Memtable
}

// Config connects a pipeline to the rest of a store.
type Config struct {
	MemtableBytes int64
	Older         memtable.Older
	// Rotate hands the current generation over to be flushed, and returns the next. It
	// may wait for room.
	Rotate func(last base.Commit) (Generation, error)
	// Applied is told of each batch once readers can see it.
	Applied func(base.Commit, []byte)
	// Fail records a failure of the log, and Err returns the store's first failure.
	Fail func(error) error
	Err  func() error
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
	current  Generation
	unsynced Log // the previous log, if it has records that no sync covers
	synced   base.Commit
	accepted []*Write
	previous *group
	closed   bool

	mu       sync.Mutex
	forming  *group
	expected int // how many writers were busy when the last group finished
}

// New returns a pipeline whose first commit follows last, which is durable.
func New(config Config, first Generation, last base.Commit) *Pipeline {
	p := &Pipeline{config: config, current: first, synced: last}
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
		p.turn.Lock()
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
	err := p.usable()
	if err == nil && p.current.Memtable.Bytes() >= p.config.MemtableBytes && slices.ContainsFunc(writes, (*Write).hasData) {
		err = p.rotate()
	}
	if err != nil {
		for _, w := range writes {
			w.err = err
		}
		return
	}
	accepted := p.accepted[:0]
	for _, w := range writes {
		if w.err = nil; w.Valid != nil && !w.Valid(accepted) {
			w.err = ErrConflict
		} else if w.hasData() {
			accepted = append(accepted, w)
			p.current.Memtable.Prefetch(w.Data)
		}
	}
	// A group of nothing but conflicts has no one to sync for.
	sync = sync && slices.ContainsFunc(writes, func(w *Write) bool { return w.err == nil })
	if err = p.log(accepted, sync); err == nil {
		p.apply(accepted)
	} else {
		err = p.config.Fail(err)
		for _, w := range writes {
			w.err = err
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
	return p.config.Err()
}

func (p *Pipeline) log(writes []*Write, sync bool) error {
	number := p.Last()
	for _, w := range writes {
		number++
		if err := p.current.Log.Add(wal.Record{Number: number, Synced: p.synced, Payload: w.Data}); err != nil {
			return err
		}
	}
	if !sync {
		return p.current.Log.Flush()
	}
	return p.syncThrough(number)
}

func (p *Pipeline) syncThrough(number base.Commit) error {
	if p.synced == number {
		return nil
	}
	// The older log first: a record is of no use once one before it is lost.
	if p.unsynced != nil {
		if err := p.unsynced.Sync(); err != nil {
			return err
		}
		p.unsynced = nil
	}
	if err := p.current.Log.Sync(); err != nil {
		return err
	}
	p.synced = number
	p.syncs.Add(1)
	return nil
}

func (p *Pipeline) apply(writes []*Write) {
	number := p.Last()
	var userBytes, logBytes int
	for _, w := range writes {
		number++
		p.current.Memtable.Apply(number, w.Data, p.config.Older)
		p.config.Applied(number, w.Data)
		userBytes += w.UserBytes
		logBytes += wal.RecordHeaderBytes + len(w.Data)
	}
	p.last.Store(uint64(number))
	p.userBytes.Add(int64(userBytes))
	p.logBytes.Add(int64(logBytes))
}

func (p *Pipeline) rotate() error {
	next, err := p.config.Rotate(p.Last())
	if err != nil {
		return err
	}
	// Any log before this one has been flushed, or there would have been no room.
	if p.unsynced = nil; p.synced < p.Last() {
		p.unsynced = p.current.Log
	}
	p.current = next
	return nil
}

// Seal hands the memtable over to be flushed, unless it is empty.
func (p *Pipeline) Seal() error {
	p.turn.Lock()
	defer p.turn.Unlock()
	if err := p.usable(); err != nil || p.current.Memtable.Bytes() == 0 {
		return err
	}
	return p.rotate()
}

// Stop waits for the write in progress, and fails later ones with ErrClosed.
func (p *Pipeline) Stop() {
	p.turn.Lock()
	defer p.turn.Unlock()
	p.closed = true
}

// SyncStopped makes every commit durable, after Stop.
func (p *Pipeline) SyncStopped() error {
	p.turn.Lock()
	defer p.turn.Unlock()
	return p.syncThrough(p.Last())
}
