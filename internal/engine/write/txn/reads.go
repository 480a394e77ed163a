package txn

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/engine/write"
)

// readSet is what a transaction's results depended on.
type readSet struct {
	keys   [][]byte
	ranges base.Ranges
	memory []byte // of keys
}

func (s *readSet) addKey(key []byte) {
	s.memory = append(s.memory, key...)
	s.keys = append(s.keys, s.memory[len(s.memory)-len(key):])
}

// seal prepares the set for the methods below.
func (s *readSet) seal() {
	slices.SortFunc(s.keys, bytes.Compare)
	s.keys, s.ranges = slices.CompactFunc(s.keys, bytes.Equal), base.Union(s.ranges)
}

func (s *readSet) empty() bool { return len(s.keys) == 0 && len(s.ranges) == 0 }

func (s *readSet) union(o *readSet) *readSet {
	both := &readSet{keys: slices.Concat(s.keys, o.keys), ranges: slices.Concat(s.ranges, o.ranges)}
	both.seal()
	return both
}

func (s *readSet) touchedBy(data []byte) bool {
	for r := (batch.Reader{Rest: data}); r.Next(); {
		i, touched := slices.BinarySearchFunc(s.keys, r.Record.Key, bytes.Compare)
		if r.Record.Kind == base.KindRangeDelete {
			deleted := r.Record.Range()
			touched = i < len(s.keys) && deleted.EndsAfter(s.keys[i]) || len(s.ranges.Overlapping(deleted)) > 0
		} else if !touched && len(s.ranges) > 0 {
			_, touched = s.ranges.Find(r.Record.Key)
		}
		if touched {
			return true
		}
	}
	return false
}

func (s *readSet) meets(keys write.KeySet) bool {
	return slices.ContainsFunc(s.keys, keys.Has) || slices.ContainsFunc(s.ranges, keys.HasAny)
}

// compare returns ErrConflict unless the set reads the same in two states of the store.
func (s *readSet) compare(ctx context.Context, then, now *read.Reader) (err error) {
	for _, key := range s.keys {
		if err = cmp.Or(ctx.Err(), compareKey(key, then, now)); err != nil {
			return err
		}
	}
	for _, keys := range s.ranges {
		if err = compareRange(ctx, keys, then, now); err != nil {
			return err
		}
	}
	return nil
}

func compareKey(key []byte, then, now *read.Reader) (result error) {
	compareWith := func(old *base.Record) {
		same := old == nil // unless there is one now
		result = unlessAbsent(now.Get(key, func(r *base.Record) { same = sameEntry(old, r) }))
		if result == nil && !same {
			result = ErrConflict
		}
	}
	err := then.Get(key, compareWith)
	if errors.Is(err, base.ErrNotFound) {
		compareWith(nil)
	}
	return cmp.Or(unlessAbsent(err), result)
}

func compareRange(ctx context.Context, keys base.Range, then, now *read.Reader) error {
	var a, b read.Cursor
	err := cmp.Or(then.Open(&a, keys), now.Open(&b, keys))
	for more := true; more && err == nil; {
		more = a.Step(false) && a.Fetch()
		if _ = b.Step(false) && b.Fetch(); !sameEntry(a.Record, b.Record) || more && !bytes.Equal(a.Record.Key, b.Record.Key) {
			err = ErrConflict
		}
		err = cmp.Or(ctx.Err(), err)
	}
	return cmp.Or(a.Close(), b.Close(), err)
}

// sameEntry compares what two live records hold. Nil stands for none.
func sameEntry(a, b *base.Record) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Expires == b.Expires && bytes.Equal(a.Value, b.Value)
}

func unlessAbsent(err error) error {
	if err == base.ErrNotFound { //nolint:errorlint // It comes bare, and this path is hot.
		return nil
	}
	return err
}
