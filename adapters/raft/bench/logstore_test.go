// Package bench measures the log store beside raft-boltdb. It is a module of its own so
// that the adapter's users do not depend on that.
package bench

import (
	"bytes"
	"io"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/siftkv/sift"
	siftraft "github.com/siftkv/sift/adapters/raft"
)

const (
	entryBytes = 256
	// These three are raft's defaults.
	maxAppendEntries  = 64
	snapshotThreshold = 8192
	trailingLogs      = 10240
)

type store interface {
	raft.LogStore
	io.Closer
}

// Both sync every write. Bolt is spared writing its free list.
var stores = []struct {
	name string
	open func(dir string) (store, error)
}{
	{"sift", func(dir string) (store, error) { return siftraft.OpenLogStore(dir, sift.Options{}) }},
	{"boltdb", func(dir string) (store, error) {
		return raftboltdb.New(raftboltdb.Options{
			Path:        filepath.Join(dir, "raft.db"),
			BoltOptions: &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
		})
	}},
}

// noise supplies entries' data, which therefore does not compress.
var noise = func() []byte {
	b := make([]byte, 1<<20+entryBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

func dataAt(index uint64) []byte { return noise[index*entryBytes%(1<<20):][:entryBytes] }

// workload drives a store as raft does.
type workload struct {
	testing.TB
	store       store
	first, last uint64
}

func newWorkload(tb testing.TB, open func(string) (store, error)) *workload {
	s, err := open(tb.TempDir())
	w := &workload{TB: tb, store: s, first: 1}
	w.check(err)
	tb.Cleanup(func() { w.check(s.Close()) })
	return w
}

func (w *workload) check(err error) {
	if err != nil {
		w.Fatal(err)
	}
}

// append stores n entries, and cuts the log's head whenever raft would take a snapshot.
func (w *workload) append(n int) {
	entries, now := make([]*raft.Log, n), time.Now()
	for i := range entries {
		w.last++
		entries[i] = &raft.Log{Index: w.last, Term: 1, Data: dataAt(w.last), AppendedAt: now}
	}
	w.check(w.store.StoreLogs(entries))
	if w.last-w.first >= trailingLogs+snapshotThreshold {
		w.check(w.store.DeleteRange(w.first, w.last-trailingLogs))
		w.first = w.last - trailingLogs + 1
	}
}

// fill reaches the steady state, in which the log has been cut and space is reused.
func (w *workload) fill() {
	for w.first == 1 {
		w.append(1024)
	}
}

func (w *workload) read(index uint64) {
	var entry raft.Log
	w.check(w.store.GetLog(index, &entry))
	if entry.Index != index || !bytes.Equal(entry.Data, dataAt(index)) {
		w.Fatalf("entry %d is wrong", index)
	}
}

func compare(b *testing.B, step func(w *workload, i uint64)) {
	for _, s := range stores {
		b.Run("store="+s.name, func(b *testing.B) {
			w := newWorkload(b, s.open)
			w.fill()
			for i := uint64(0); b.Loop(); i++ {
				step(w, i)
			}
		})
	}
}

func BenchmarkAppendOne(b *testing.B) {
	compare(b, func(w *workload, _ uint64) { w.append(1) })
}

func BenchmarkAppendBatch(b *testing.B) {
	compare(b, func(w *workload, _ uint64) { w.append(maxAppendEntries) })
}

func BenchmarkGetLog(b *testing.B) {
	compare(b, func(w *workload, i uint64) { w.read(w.first + i%trailingLogs) })
}

func TestStoresKeepTheSameEntries(t *testing.T) {
	for _, s := range stores {
		w := newWorkload(t, s.open)
		w.fill()
		if first, err := w.store.FirstIndex(); err != nil || first != w.first {
			t.Fatalf("%s: the log starts at %d, %v; want %d", s.name, first, err, w.first)
		}
		for index := w.first; index <= w.last; index++ {
			w.read(index)
		}
	}
}
