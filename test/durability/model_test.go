package durability

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/siftkv/sift"
)

// state is what a store holds. Once made, it never changes.
type state map[string]string

func (s state) keys() []string { return slices.Sorted(maps.Keys(s)) }

// edit is a put, or with no value a delete, or with an end a range delete.
type edit struct{ key, value, end string }

// after returns the state that a batch leads to.
func (s state) after(batch ...edit) state {
	next := state{}
	maps.Copy(next, s)
	for _, e := range batch {
		switch {
		case e.end != "":
			maps.DeleteFunc(next, func(key, _ string) bool { return e.key <= key && key < e.end })
		case e.value == "":
			delete(next, e.key)
		default:
			next[e.key] = e.value
		}
	}
	return next
}

// diff describes the first difference from want.
func (s state) diff(want state) string {
	for _, key := range slices.Concat(want.keys(), s.keys()) {
		if s[key] != want[key] {
			return fmt.Sprintf("%d keys for %d, and %.20q is %.20q for %.20q", len(s), len(want), key, s[key], want[key])
		}
	}
	return "no difference"
}

func apply(db *sift.DB, noSync bool, edits ...edit) error {
	batch := batchOf(edits)
	batch.NoSync = noSync
	return db.Apply(batch)
}

func batchOf(edits []edit) *sift.Batch {
	batch := new(sift.Batch)
	for _, e := range edits {
		switch {
		case e.end != "":
			batch.DeleteRange(sift.Range{Start: []byte(e.key), End: []byte(e.end)})
		case e.value == "":
			batch.Delete([]byte(e.key))
		default:
			batch.Put([]byte(e.key), []byte(e.value))
		}
	}
	return batch
}

// scan returns what a forward scan yields before any error.
func scan(db sift.Reader) (state, error) {
	got := state{}
	for e, err := range db.Scan(sift.Range{}) {
		if err != nil {
			return got, err
		}
		got[string(e.Key)] = string(e.Value)
	}
	return got, nil
}

// wrongAnswer reads db by scans in both directions and by key, and describes the first
// answer that is not want's. Only errors that match excuse may stand in for an answer,
// and it counts those.
func wrongAnswer(db *sift.DB, want state, absent []string, excuse error) (excused int, wrong error) {
	for _, backward := range []bool{false, true} {
		keys, entries := want.keys(), db.Scan(sift.Range{})
		if backward {
			slices.Reverse(keys)
			entries = db.ScanBackward(sift.Range{})
		}
		for e, err := range entries {
			switch {
			case err != nil && errors.Is(err, excuse):
				excused, keys = excused+1, nil
			case err != nil:
				return excused, fmt.Errorf("scan: %w", err)
			case len(keys) == 0 || string(e.Key) != keys[0] || string(e.Value) != want[keys[0]]:
				return excused, fmt.Errorf("a scan gave %.20q = %.20q with %d keys to go", e.Key, e.Value, len(keys))
			default:
				keys = keys[1:]
			}
		}
		if len(keys) > 0 {
			return excused, fmt.Errorf("a scan ended before %.20q with no error", keys[0])
		}
	}
	for _, key := range append(want.keys(), absent...) {
		wanted, present := want[key]
		switch value, err := db.Get([]byte(key)); {
		case err != nil && errors.Is(err, excuse):
			excused++
		case present && (err != nil || string(value) != wanted), !present && !errors.Is(err, sift.ErrNotFound):
			return excused, errors.Join(fmt.Errorf("get %.20q gave %.20q for %.20q", key, value, wanted), err)
		}
	}
	return excused, nil
}

// allowed is the states that a store may hold after a crash, oldest first. The first
// has every write that it must keep, and each later one has one more whole batch.
type allowed []state

var errNotAllowed = errors.New("the store holds no allowed state")

func (a allowed) check(got state) error {
	if slices.ContainsFunc(a, func(s state) bool { return maps.Equal(s, got) }) {
		return nil
	}
	return fmt.Errorf("%w; against the oldest of %d it has %s", errNotAllowed, len(a), got.diff(a[0]))
}

// ledger follows one writer's calls and knows what each kind of crash may leave.
type ledger struct {
	mu sync.Mutex // held by whoever takes an image, so that the two agree
	bounds
	refusals int
}

type bounds struct {
	acked allowed // from the last durable write to the last acknowledged one
	maybe allowed // after a write that is under way, or has failed
}

func (b bounds) current() state { return b.acked[len(b.acked)-1] }

func (b bounds) afterKill() allowed     { return slices.Concat(allowed{b.current()}, b.maybe) }
func (b bounds) afterPowerCut() allowed { return slices.Concat(b.acked, b.maybe) }

func (l *ledger) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *ledger) write(db *sift.DB, noSync bool, batch ...edit) error {
	next := l.current().after(batch...)
	l.update(func() { l.maybe = append(l.maybe, next) })
	err := apply(db, noSync, batch...)
	switch {
	case err == nil && noSync:
		l.update(func() { l.bounds = bounds{acked: append(l.acked, next)} })
	case err == nil:
		l.settle(next)
	case isRefusal(err):
		l.update(func() { l.maybe, l.refusals = slices.Clip(l.maybe[:len(l.maybe)-1]), l.refusals+1 })
	}
	return err
}

// isRefusal reports whether a write met a full disk and was taken back, so that it must never appear.
func isRefusal(err error) bool {
	return errors.Is(err, syscall.ENOSPC) && !errors.Is(err, sift.ErrFailed)
}

// settle records that s is durable, and that nothing else may appear.
func (l *ledger) settle(s state) { l.update(func() { l.bounds = bounds{acked: allowed{s}} }) }

// generator makes batches over a small set of keys, so that they often collide.
type generator struct {
	*rand.Rand
	keys       []string
	valueBytes int
	serial     int
}

func newGenerator(seed uint64, keys, keyBytes, valueBytes int) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, *seedFlag)), valueBytes: valueBytes}
	for i := range keys {
		g.keys = append(g.keys, strings.Repeat("k", keyBytes-4)+fmt.Sprintf("%04d", i))
	}
	return g
}

// put returns a put of a value that no other has, and that does not compress.
func (g *generator) put(key string) edit {
	g.serial++
	value := fmt.Appendf(nil, "%d:", g.serial)
	for range g.valueBytes/2 + g.IntN(g.valueBytes) {
		value = append(value, byte('!'+g.IntN(90)))
	}
	return edit{key: key, value: string(value)}
}

// batch ends with a put, so that every batch leads to a state of its own.
func (g *generator) batch() (batch []edit) {
	for range g.IntN(5) {
		switch i := g.IntN(len(g.keys) - 3); g.IntN(10) {
		case 0:
			batch = append(batch, edit{key: g.keys[i], end: g.keys[i+3]})
		case 1, 2:
			batch = append(batch, edit{key: g.keys[i]})
		default:
			batch = append(batch, g.put(g.keys[i]))
		}
	}
	return append(batch, g.put(g.keys[g.IntN(len(g.keys))]))
}
