// Package merge combines sorted runs into one ordered stream in which the newest run
// that knows a key decides. Cursors and compactions both read through it.
package merge

import (
	"bytes"
	"cmp"
	"math"

	"github.com/siftkv/sift/internal/base"
)

// Source is one sorted run. It hands over records in batches, so that the call through
// the interface is paid once a block rather than once a key.
type Source interface {
	// Seek starts a walk of a non-empty range, which stays unchanged until the next Seek.
	Seek(r base.Range, backward bool)
	// Next returns the next records in the walk's order, or none at its end. They are
	// valid until the next call.
	Next() ([]base.Record, error)
	// HasRangeDeletes reports whether Deleted can ever find anything.
	HasRangeDeletes() bool
	// Deleted reports whether a range delete, hiding older sources, covers key. It also
	// returns a range around key for all of which the answer is the same.
	Deleted(key []byte) (base.Range, bool, error)
}

type input struct {
	source  Source
	records []base.Record // the current one first; empty when exhausted
}

// deleter is an input that has range deletes, with its last answer about them.
type deleter struct {
	input          int
	span           base.Range
	known, deleted bool
}

// entrant is an input in the tournament. Its key's first eight bytes, inverted when going
// backward, decide most matches.
type entrant struct {
	head  uint64
	input int
}

// Iter yields each key's newest record, tombstones included, and leaves out the keys
// that a newer range delete covers.
type Iter struct {
	// Hidden counts the records passed over, until the caller resets it.
	Hidden int64

	inputs   []input
	deleters []deleter
	tree     []entrant // a tournament: tree[1] wins, and inputs are at len(inputs) and up
	keys     base.Range
	backward bool
	previous []byte
	err      error
}

// Reset sets the sources, newest first.
func (it *Iter) Reset(sources []Source) {
	clear(it.inputs)
	clear(it.deleters)
	it.inputs, it.deleters, it.tree = it.inputs[:0], it.deleters[:0], it.tree[:0]
	for i, source := range sources {
		it.inputs = append(it.inputs, input{source: source})
		it.tree = append(it.tree, entrant{}, entrant{})
		if source.HasRangeDeletes() {
			it.deleters = append(it.deleters, deleter{input: i})
		}
	}
	it.err = nil
}

// Err returns the error that ended the walk, if any.
func (it *Iter) Err() error { return it.err }

// Source returns the index of the source that the last record came from.
func (it *Iter) Source() int { return it.tree[1].input }

// Following returns the records that the last one's source has ready after it. Some may be hidden.
func (it *Iter) Following() []base.Record { return it.inputs[it.Source()].records[1:] }

// Seek starts a walk of keys, which must stay unchanged until the next Seek, and
// returns the first record. It returns nil at the end and after an error. A record is
// valid until the next move.
func (it *Iter) Seek(keys base.Range, backward bool) *base.Record {
	n := len(it.inputs)
	if n == 0 || keys.Empty() || it.err != nil {
		return nil
	}
	it.keys, it.backward = keys, backward
	for i := range it.inputs {
		in := &it.inputs[i]
		if deleted, ok := it.deleted(i, keys.Start); ok && !backward {
			it.seekPast(i, deleted)
		} else {
			in.source.Seek(keys, backward)
			it.refill(in)
		}
		it.tree[n+i] = it.entrant(i)
	}
	for node := n - 1; node > 0; node-- {
		it.tree[node] = it.winner(it.tree[2*node], it.tree[2*node+1])
	}
	return it.settle()
}

// Next returns the record after the one that the last move returned, which must not
// have been nil.
func (it *Iter) Next() *base.Record {
	if len(it.inputs) == 1 {
		only := &it.inputs[0]
		if only.records = only.records[1:]; len(only.records) == 0 && !it.refill(only) {
			return nil
		}
		return &only.records[0]
	}
	last := it.tree[1]
	key := it.inputs[last.input].records[0].Key
	for top := last; ; {
		if len(it.inputs[top.input].records) == 1 {
			it.previous = append(it.previous[:0], key...) // A refill may overwrite it.
			key = it.previous
		}
		it.advance(top.input)
		top = it.tree[1]
		in := &it.inputs[top.input]
		if top.head != last.head || len(in.records) == 0 || !bytes.Equal(in.records[0].Key, key) {
			return it.settle()
		}
		it.Hidden++
	}
}

func (it *Iter) refill(in *input) bool {
	var err error
	if in.records, err = in.source.Next(); err != nil && it.err == nil {
		it.err = err
	}
	return len(in.records) > 0
}

func (it *Iter) advance(i int) {
	in := &it.inputs[i]
	if in.records = in.records[1:]; len(in.records) == 0 {
		it.refill(in)
	}
	it.replay(i)
}

func (it *Iter) entrant(i int) entrant {
	records := it.inputs[i].records
	if len(records) == 0 {
		return entrant{math.MaxUint64, i}
	}
	head := base.Head(records[0].Key)
	if it.backward {
		head = ^head
	}
	return entrant{head, i}
}

// replay plays an input's matches again, after its record has changed.
func (it *Iter) replay(i int) {
	tree, best := it.tree, it.entrant(i)
	node := len(it.inputs) + i
	for ; node > 1; node /= 2 {
		tree[node] = best
		rival := tree[node^1]
		if rival.head == best.head {
			best = it.winner(best, rival)
		} else if rival.head < best.head {
			best = rival
		}
	}
	tree[node] = best
}

func (it *Iter) winner(a, b entrant) entrant {
	order := cmp.Compare(a.head, b.head)
	if order == 0 {
		x, y := it.inputs[a.input].records, it.inputs[b.input].records
		if len(x) == 0 || len(y) == 0 {
			order = len(y) - len(x)
		} else if order = bytes.Compare(x[0].Key, y[0].Key); it.backward {
			order = -order
		}
	}
	if order < 0 || order == 0 && a.input < b.input {
		return a
	}
	return b
}

// settle returns the winning record, once it is one that no range delete covers.
func (it *Iter) settle() *base.Record {
	for it.err == nil {
		i := it.tree[1].input
		records := it.inputs[i].records
		if len(records) == 0 {
			break
		}
		if len(it.deleters) == 0 || !it.skipDeleted(i) {
			return &records[0]
		}
	}
	return nil
}

// deleted returns a range delete, from a source newer than the i'th, that covers key.
func (it *Iter) deleted(i int, key []byte) (base.Range, bool) {
	for d := range it.deleters {
		newer := &it.deleters[d]
		if newer.input >= i || it.err != nil {
			break
		}
		if !newer.known || !newer.span.Contains(key) {
			newer.span, newer.deleted, it.err = it.inputs[newer.input].source.Deleted(key)
			newer.known = true
		}
		if newer.deleted && it.err == nil {
			return newer.span, true
		}
	}
	return base.Range{}, false
}

// skipDeleted moves an input past the newer range delete that covers its record, and
// reports whether there was one or an error.
func (it *Iter) skipDeleted(i int) bool {
	in := &it.inputs[i]
	deleted, ok := it.deleted(i, in.records[0].Key)
	if ok {
		it.skip(i, deleted)
		it.replay(i)
	}
	return ok || it.err != nil
}

// skip moves an input out of a deleted range. Reading on is cheaper than a seek if that is short.
func (it *Iter) skip(i int, deleted base.Range) {
	in := &it.inputs[i]
	for refilled := false; deleted.Contains(in.records[len(in.records)-1].Key); refilled = true {
		if it.Hidden++; refilled {
			it.seekPast(i, deleted)
			return
		}
		if !it.refill(in) {
			return
		}
	}
	for ; deleted.Contains(in.records[0].Key); it.Hidden++ {
		in.records = in.records[1:]
	}
}

func (it *Iter) seekPast(i int, deleted base.Range) {
	in := &it.inputs[i]
	in.records = nil
	rest, ok := it.keys.Beyond(deleted)
	if it.backward {
		rest, ok = it.keys.Below(deleted.Start)
	}
	// A range delete is cut where its tables end. No block under it is read, so damage there does no harm.
	for ok && !it.backward {
		next, covered := it.deleted(i, rest.Start)
		if !covered {
			break
		}
		rest, ok = rest.Beyond(next)
	}
	if ok {
		in.source.Seek(rest, it.backward)
		it.refill(in)
	}
}
