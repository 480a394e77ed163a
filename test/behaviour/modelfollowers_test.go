package behaviour

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/siftkv/sift"
)

// ampleHistory is more than a model run writes, so none of it may be gone.
const ampleHistory = 1 << 30

// followers are what follows a model run's store.
type followers struct {
	replica   *store // fed by Changes
	position  sift.Position
	gap       bool     // a large ingest has come since
	beside    *sift.DB // read-only; it stays open while the store restarts
	besideKey []byte
	held      *heldSnapshot
}

func positionOf(t testing.TB, db *sift.DB) sift.Position {
	t.Helper()
	snapshot, err := db.NewSnapshot()
	ok(t, err)
	defer snapshot.Close()
	return snapshot.Position()
}

// changesTo returns the changes after one position, up to another or to an error.
func changesTo(db *sift.DB, after, last sift.Position) (changes []sift.Change, _ error) {
	if after == last {
		return nil, nil
	}
	for change, err := range db.Changes(context.Background(), after) {
		if err != nil {
			return changes, err
		}
		if changes = append(changes, change); change.Position == last {
			break
		}
	}
	return changes, nil
}

func (m *modelRun) readOnly() *sift.DB {
	if !bytes.Equal(m.besideKey, m.store.opts.Key) {
		m.closeReadOnly()
	}
	if m.besideKey = m.store.opts.Key; m.beside == nil {
		opts := m.store.opts
		opts.ReadOnly = true
		db, err := sift.Open(m.store.dir, opts)
		ok(m.t, err)
		m.t.Cleanup(m.closeReadOnly)
		m.beside = db
	}
	return m.beside
}

func (m *modelRun) closeReadOnly() {
	if m.held != nil {
		ok(m.t, m.held.Close())
	}
	if m.beside != nil {
		ok(m.t, m.beside.Close())
	}
	m.beside, m.held = nil, nil
}

func (m *modelRun) feedReplica() {
	if m.setup.opts.HistoryBytes == 0 {
		return
	}
	if m.replica == nil {
		m.replica = open(m.t, sift.Options{InMemory: true})
	}
	source, last := m.store.DB, positionOf(m.t, m.store.DB)
	if m.oneIn(2) && !m.setup.opts.InMemory {
		source = m.readOnly()
	}
	changes, err := changesTo(source, m.position, last)
	for _, change := range changes {
		ok(m.t, m.replica.Apply(change.Batch))
	}
	mayBeGone := m.setup.opts.HistoryBytes < ampleHistory || m.setup.opts.Key != nil // Compact drops what old keys guard.
	if (mayBeGone || m.gap) && errors.Is(err, sift.ErrHistoryGone) && !errors.Is(err, sift.ErrCorrupt) {
		err = m.replica.DeleteAll()
		for e, err := range m.store.Scan(everything) {
			ok(m.t, errors.Join(err, m.replica.PutEntry(e)))
		}
	}
	ok(m.t, err)
	m.position, m.gap = last, false
	m.want.expire()
	m.want.checkScans(m.t, m.replica, everything)
}

func (m *modelRun) refresh() {
	if m.setup.opts.InMemory {
		return
	}
	db := m.readOnly()
	ok(m.t, db.Refresh())
	if got, want := positionOf(m.t, db), positionOf(m.t, m.store.DB); got != want {
		m.t.Fatalf("Refresh came to %v, and the writer is at %v", got, want)
	}
	m.read(db, m.want)
	m.want.checkKeys(m.t, db, m.keys(30)...)
	if m.held != nil {
		m.read(m.held.Snapshot, m.held.want)
		ok(m.t, m.held.Close())
	}
	snapshot, err := db.NewSnapshot()
	ok(m.t, err)
	m.held = &heldSnapshot{snapshot, m.want.clone()}
}
