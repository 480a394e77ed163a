package behaviour

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
)

const maxHeldViews = 4

func (m *modelRun) oneIn(n int) bool { return m.rand.IntN(n) == 0 }

// skewed is below n, and far more often small than large.
func (m *modelRun) skewed(n int) int { return m.rand.IntN(1 + m.rand.IntN(1+m.rand.IntN(n))) }

func (m *modelRun) key() []byte {
	if m.oneIn(4) && len(m.want.entries) > 0 {
		return m.want.entries[m.rand.IntN(len(m.want.entries))].Key
	}
	return m.shape.key(m.rand.IntN(m.setup.keys), m.step)
}

func (m *modelRun) keys(n int) (keys [][]byte) {
	for range n {
		keys = append(keys, m.nearKey(m.key()))
	}
	return keys
}

// nearKey returns key, a prefix of it, or a key just after it.
func (m *modelRun) nearKey(key []byte) []byte {
	switch m.rand.IntN(8) {
	case 0:
		return key[:m.rand.IntN(len(key)+1)]
	case 1:
		return append(slices.Clip(key), 0x00)
	case 2:
		return append(slices.Clip(key), 0xff)
	}
	return key
}

func (m *modelRun) value() []byte {
	switch n := m.rand.IntN(400); {
	case n == 0 && m.oneIn(4) || n >= 388 && m.setup.keys <= 600:
		return m.largeValue()
	case n < 20:
		return nil
	case n < 60:
		return bytes.Repeat(noise(m.rand.IntN(1<<30), 4), m.rand.IntN(50))
	}
	return noise(m.rand.IntN(1<<30), 1+m.rand.IntN(40))
}

// largeValue has about the size at which values leave the tables, or that of some pieces. Any part
// of it may compress.
func (m *modelRun) largeValue() []byte {
	const threshold, piece = base.LargeValueBytes, base.PieceBytes
	size := []int{threshold, threshold, threshold + m.rand.IntN(8*kib), piece, 2 * piece}[m.rand.IntN(5)] + m.rand.IntN(3) - 1
	value := noise(m.rand.IntN(1<<30), size)
	if m.oneIn(2) {
		clear(value[8+m.rand.IntN(size-8):])
	}
	return value
}

// duration is in whole seconds, so that sleeps land exactly on deadlines.
func (m *modelRun) duration() time.Duration { return time.Duration(1+m.skewed(200)) * time.Second }

// closedRange usually covers a few live keys, so that range deletes leave some data.
func (m *modelRun) closedRange() sift.Range {
	start, end := m.key(), m.key()
	if !m.oneIn(20) {
		i, _ := m.want.search(start)
		end = start
		if e := at(m.want.entries, i+m.skewed(40)); e != nil {
			end = e.Key
		}
	}
	start, end = m.nearKey(start), m.nearKey(end)
	if bytes.Compare(start, end) > 0 {
		start, end = end, start
	}
	if len(end) == 0 {
		end = []byte{0}
	}
	return sift.Range{Start: start, End: end}
}

func (m *modelRun) readRange() sift.Range {
	switch key := m.key(); m.rand.IntN(8) {
	case 0:
		return everything
	case 1:
		return sift.Range{Start: key}
	case 2:
		return sift.Range{End: key}
	case 3:
		return sift.Prefix(key[:m.rand.IntN(len(key)+1)])
	case 4:
		return sift.Prefix(key[:min(len(key), m.setup.opts.Filter.PrefixBytes)])
	}
	return m.closedRange()
}

func (m *modelRun) randomPut() func(writer) error {
	key, value := m.key(), m.value()
	return func(w writer) error { return w.Put(key, value) }
}

func (m *modelRun) randomWrite() func(writer) error {
	switch n := m.rand.IntN(100); {
	case n < 60:
		return m.randomPut()
	case n < 70:
		key, value, ttl := m.key(), m.value(), m.duration()
		return func(w writer) error { return w.PutTTL(key, value, ttl) }
	case n < 78:
		e := sift.Entry{Key: m.key(), Value: m.value()}
		if !m.oneIn(4) {
			e.Expires = time.Now().Add(m.duration() - 5*time.Second)
		}
		return func(w writer) error { return w.PutEntry(e) }
	case n < 97:
		key := m.key()
		return func(w writer) error { return w.Delete(key) }
	}
	r := m.closedRange()
	return func(w writer) error { return w.DeleteRange(r) }
}

func (m *modelRun) writeOne() { m.want.mirror(m.t, m.store, m.randomWrite()) }

// writeBurst is mostly puts, or the store would never grow.
func (m *modelRun) writeBurst() {
	for range m.skewed(m.setup.burst) + 1 {
		if m.oneIn(10) {
			m.writeOne()
		} else {
			m.want.mirror(m.t, m.store, m.randomPut())
		}
	}
}

func (m *modelRun) deleteAll() {
	ok(m.t, m.want.DeleteAll())
	ok(m.t, m.store.DeleteAll())
}

func (m *modelRun) applyBatch() {
	m.batch.Reset()
	m.batch.NoSync = m.oneIn(2)
	w := batchWriter{&m.batch}
	for range m.skewed(100) {
		if m.oneIn(2000) {
			ok(m.t, errors.Join(m.want.DeleteAll(), w.DeleteAll()))
		}
		m.want.mirror(m.t, w, m.randomWrite())
	}
	ok(m.t, m.store.Apply(&m.batch))
}

// update runs a transaction that mixes reads and writes. It may roll back, or have a key
// that it read overwritten from outside.
func (m *modelRun) update() {
	var wantErr error
	if m.oneIn(5) {
		wantErr = errors.New("roll back")
	}
	interfere := wantErr == nil && m.oneIn(4)
	var inside *oracle
	attempts := 0
	err := m.store.Update(m.t.Context(), func(txn *sift.Txn) error {
		attempts++
		m.want.expire()
		inside = m.want.clone()
		contested := m.key()
		inside.checkKeys(m.t, txn, contested)
		inside.mirror(m.t, txn, m.randomPut())
		for range m.skewed(30) {
			if m.oneIn(3) {
				inside.expire()
				m.read(txn, inside)
			} else if m.oneIn(10) {
				m.writeBucket(txn, inside)
			} else if m.oneIn(10) {
				m.add(txn, inside)
			} else if m.oneIn(100) {
				m.deleteFrom(txn, inside)
			} else {
				inside.mirror(m.t, txn, m.randomWrite())
			}
		}
		if interfere && attempts == 1 {
			m.want.mirror(m.t, m.store, func(w writer) error { return w.Put(contested, []byte("outside")) })
		}
		return wantErr
	})
	if !errors.Is(err, wantErr) || interfere && attempts == 1 {
		m.t.Fatalf("Update gave %v after %d attempts; want %v, and another attempt: %t", err, attempts, wantErr, interfere)
	}
	if err == nil {
		m.want = inside
	}
}

func (m *modelRun) read(r reader, want *oracle) {
	if from, has := r.(bucketed); has && m.oneIn(8) {
		m.readBucket(from, want)
		return
	}
	switch m.rand.IntN(5) {
	case 4:
		m.describeValues(r, want)
	case 0:
		want.checkScansUpTo(m.t, r, m.readRange(), 1+m.skewed(600))
	case 1:
		cursor := want.track(m.t, r, m.readRange())
		m.wander(cursor)
		ok(m.t, cursor.Close())
	default:
		want.checkKeys(m.t, r, m.keys(m.skewed(60))...)
	}
}

func (m *modelRun) wander(c *trackedCursor) {
	for range 1 + m.rand.IntN(12) {
		switch n := m.rand.IntN(10); {
		case n < 2:
			c.step(m.t, move{method: []string{"First", "Last"}[n]})
		case n < 4:
			c.step(m.t, move{"Seek", m.nearKey(m.key())})
		default:
			for range 1 + m.skewed(30) {
				c.step(m.t, move{method: []string{"Next", "Prev"}[n%2]})
			}
		}
	}
}

func (m *modelRun) explain() {
	key := m.key()
	if trace := m.store.explain(key); trace.Found != (m.want.find(key) != nil) {
		m.t.Fatalf("Explain(%q) = %+v, want %s", key, trace, describe(m.want.find(key)))
	}
}

func (m *modelRun) takeSnapshot() {
	if len(m.snapshots) == maxHeldViews {
		i := m.rand.IntN(maxHeldViews)
		ok(m.t, m.snapshots[i].Close())
		m.snapshots = slices.Delete(m.snapshots, i, i+1)
	}
	m.snapshots = append(m.snapshots, heldSnapshot{m.store.snapshot(), m.want.clone()})
}

func (m *modelRun) readSnapshot() {
	if len(m.snapshots) > 0 {
		held := m.snapshots[m.rand.IntN(len(m.snapshots))]
		m.read(held.Snapshot, held.want)
	}
}

func (m *modelRun) openCursor() {
	if len(m.cursors) == maxHeldViews {
		ok(m.t, m.cursors[0].Close())
		m.cursors = m.cursors[1:]
	}
	m.cursors = append(m.cursors, m.want.track(m.t, m.store, m.readRange()))
}

func (m *modelRun) moveCursor() {
	if len(m.cursors) > 0 {
		m.wander(m.cursors[m.rand.IntN(len(m.cursors))])
	}
}

// releaseViews reads each held view once more before closing it.
func (m *modelRun) releaseViews() {
	for _, held := range m.snapshots {
		held.want.checkScans(m.t, held.Snapshot, everything)
		ok(m.t, held.Close())
	}
	for _, cursor := range m.cursors {
		m.wander(cursor)
		ok(m.t, cursor.Close())
	}
	m.snapshots, m.cursors = nil, nil
}

func (m *modelRun) sleep() { time.Sleep(m.duration()) }

func (m *modelRun) restart(reopen func(*store)) {
	if m.setup.opts.InMemory {
		return
	}
	m.releaseViews()
	if m.oneIn(3) { // so that runs come to differ in filter and compression
		m.store.opts.Filter = sift.FilterOptions{
			Kind:        []sift.FilterKind{sift.Bloom, sift.Ribbon, sift.NoFilter}[m.rand.IntN(3)],
			PrefixBytes: m.rand.IntN(6) - 1,
		}
		m.store.opts.Compaction = strategies[m.rand.IntN(len(strategies))]
		m.store.opts.Compression = []sift.Compression{sift.Snappy, sift.NoCompression}[m.rand.IntN(2)]
	}
	reopen(m.store)
	m.want.expire()
	m.want.checkScans(m.t, m.store, everything)
}

func (m *modelRun) rekey() {
	if m.store.opts.Key != nil {
		m.store.opts.Key = storeKey(m.step)
		ok(m.t, m.store.Rekey(m.t.Context(), m.store.opts.Key))
	}
}

// checkCopy reads the store through a read-only open, a checkpoint or a restored stream.
func (m *modelRun) checkCopy() {
	if m.setup.opts.InMemory {
		return
	}
	dir := filepath.Join(m.store.root, "copy")
	defer os.RemoveAll(dir)
	switch m.rand.IntN(3) {
	case 0:
		dir = m.store.dir
	case 1:
		ok(m.t, m.store.Checkpoint(m.t.Context(), dir))
	case 2:
		var stream bytes.Buffer
		snapshot := m.store.snapshot()
		ok(m.t, errorOf(snapshot.WriteTo(&stream)))
		ok(m.t, snapshot.Close())
		ok(m.t, sift.Options{Key: m.store.opts.Key}.Restore(m.t.Context(), dir, &stream))
	}
	db, err := sift.Open(dir, sift.Options{ReadOnly: true, Key: m.store.opts.Key})
	ok(m.t, err)
	defer db.Close()
	synctest.Wait()
	m.want.expire()
	m.want.checkScans(m.t, db, everything)
	m.want.checkKeys(m.t, db, m.keys(30)...)
}
