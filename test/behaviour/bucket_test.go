package behaviour

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/siftkv/sift"
)

var _ = []sift.Reader{(*sift.DB)(nil), (*sift.Snapshot)(nil), (*sift.Txn)(nil), (*sift.Bucket)(nil)}

func TestBucketsNeverOverlap(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		outside := holding("", "", "1", "", "10", "", "11", "", "100%/x", "", "1%2f0/x", "", "\xff0", "")
		for _, e := range outside.entries {
			ok(t, s.PutEntry(*e))
		}
		whole := outside.clone()
		for _, named := range modelBuckets {
			for _, key := range []string{"", "/", "\xff\xff"} {
				ok(t, s.Bucket(named[0]).Put([]byte(key), []byte(named[0])))
				ok(t, whole.Put([]byte(named[1]+key), []byte(named[0])))
			}
		}
		l.settle(s)
		whole.check(t, s)
		wantBuckets(t, s, "", "1%2F0", "1/0", "1.", "1", "10", "com.example.accounts", "\xff")
		for _, named := range modelBuckets {
			name, bucket := named[0], s.Bucket(named[0])
			if key := bucket.Key([]byte("k")); string(key) != named[1]+"k" || count(t, s, bucket.Range()) != 3 {
				t.Errorf("bucket %q has the key %q and the range %q", name, key, bucket.Range())
			}
			holding("", name, "/", name, "\xff\xff", name).check(t, bucket, []byte("x"))
			ok(t, bucket.DeleteFrom([]byte("/")))
			holding("", name).check(t, bucket)
			ok(t, bucket.DeleteAll())
		}
		outside.check(t, s)
		wantBuckets(t, s)
	})
}

func TestBadBucketCallsChangeNothing(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	bucket, longest := s.Bucket("b"), bytes.Repeat([]byte("k"), sift.MaxKeyBytes-len("b/"))
	ok(t, bucket.Put(longest, nil))
	tooLong, unusable := append(bytes.Clone(longest), 'k'), s.Bucket(strings.Repeat("/", sift.MaxKeyBytes/2))
	for call, err := range map[string]error{
		"Put":                    bucket.Put(tooLong, nil),
		"Add":                    errorOf(bucket.Add(tooLong, 1)),
		"Add to text":            errorOf(bucket.Add(longest, 1)),
		"Get":                    errorOf(bucket.Get(tooLong)),
		"GetMany":                errorOf(bucket.GetMany([][]byte{tooLong})),
		"Stat":                   errorOf(bucket.Stat(tooLong)),
		"OpenValue":              errorOf(bucket.OpenValue(tooLong)),
		"PutTTL of no time":      bucket.PutTTL(nil, nil, 0),
		"DeleteRange, open":      bucket.DeleteRange(sift.Range{Start: []byte("a")}),
		"DeleteRange, backwards": bucket.DeleteRange(span("z", "a")),
		"DeleteFrom nothing":     bucket.DeleteFrom(nil),
		"Put with a long name":   unusable.Put(nil, nil),
	} {
		wantError(t, call, err, sift.ErrInvalid)
	}
	frozen := s.snapshot().Bucket("b")
	for call, err := range map[string]error{
		"Put": frozen.Put(nil, nil), "PutTTL": frozen.PutTTL(nil, nil, time.Hour), "PutEntry": frozen.PutEntry(sift.Entry{}),
		"Delete": frozen.Delete(longest), "DeleteRange": frozen.DeleteRange(span("a", "z")),
		"DeleteFrom": frozen.DeleteFrom(longest), "DeleteAll": frozen.DeleteAll(), "Add": errorOf(frozen.Add(nil, 1)),
	} {
		wantError(t, "a snapshot's "+call, err, sift.ErrReadOnly)
	}
	holding(string(longest), "").check(t, bucket)
	new(oracle).check(t, unusable)
}

func TestBucketEndsWithWhatItCameFrom(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	var ofTxn *sift.Bucket
	s.update(func(txn *sift.Txn) error {
		ofTxn = txn.Bucket("b")
		return ofTxn.Put(nil, nil)
	})
	wantError(t, "Put after the transaction", ofTxn.Put(nil, nil), sift.ErrClosed)
	wantError(t, "Get after the transaction", errorOf(ofTxn.Get(nil)), sift.ErrClosed)
	cursor, err := s.Bucket("b").NewCursor(everything)
	ok(t, err)
	defer cursor.Close()
	if cursor.Valid() || !cursor.First() || !cursor.Valid() || cursor.Key() == nil {
		t.Error("the cursor is valid before its first move, or not at the empty key after it")
	}
	if ok(t, s.Close()); cursor.Valid() {
		t.Error("the cursor is valid after the store's Close")
	}
	var errs []error
	for _, err := range s.Buckets() {
		errs = append(errs, err)
	}
	for _, err := range s.Bucket("b").List(everything) {
		errs = append(errs, err)
	}
	errs = append(errs, s.Bucket("b").Put(nil, nil), errorOf(s.Estimate(everything)), errorOf(s.OpenValue(nil)))
	for i := range 5 {
		wantError(t, "a call after Close", errs[i], sift.ErrClosed)
	}
}

func TestListingBucketsConflictsOnlyWithWhatMayChangeTheList(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		write func(*store) error
		runs  int
	}{
		"a later key":     {func(s *store) error { return s.Bucket("b").Put([]byte("9"), nil) }, 1},
		"a deleted key":   {func(s *store) error { return s.Bucket("b").Delete([]byte("2")) }, 1},
		"a first bucket":  {func(s *store) error { return s.Bucket("a").Put(nil, nil) }, 2},
		"a middle bucket": {func(s *store) error { return s.Bucket("c").Put(nil, nil) }, 2},
		"a last bucket":   {func(s *store) error { return s.Bucket("e").Put(nil, nil) }, 2},
		"an emptied one":  {func(s *store) error { return s.Bucket("d").Delete([]byte("1")) }, 2},
	} {
		s, runs := open(t, sift.Options{InMemory: true}), 0
		for _, key := range []string{"b/1", "b/2", "d/1"} {
			s.put(key, "")
		}
		s.update(func(txn *sift.Txn) (err error) {
			for _, listErr := range txn.Buckets() {
				err = errors.Join(err, listErr)
			}
			if runs++; runs == 1 {
				ok(t, c.write(s))
			}
			return errors.Join(err, txn.Put([]byte("d/2"), nil))
		})
		if runs != c.runs {
			t.Errorf("after %s the transaction ran %d times, want %d", name, runs, c.runs)
		}
	}
}

func TestBucketsSeeksPastEachBucket(t *testing.T) {
	t.Parallel()
	s, names := open(t, unsynced), []string{"a", "b", "c"}
	for _, name := range names {
		for i := range 2000 {
			ok(t, s.Bucket(name).Put(key(i), noise(i, 100)))
		}
	}
	s.flush()
	before := s.Stats().Reads.BlocksRead
	if wantBuckets(t, s, names...); s.Stats().Reads.BlocksRead-before > 12 {
		t.Errorf("listing three buckets read %d blocks", s.Stats().Reads.BlocksRead-before)
	}
}

// Not parallel, since it counts allocations.
func TestBucketAddsNoAllocation(t *testing.T) {
	if raceDetector {
		t.Skip("the race detector makes pools allocate")
	}
	s, k := open(t, sift.Options{InMemory: true}), key(1)
	bucket := s.Bucket("users")
	if n := testing.AllocsPerRun(200, func() {
		ok(t, bucket.Put(k, k))
		ok(t, errorOf(bucket.Has(k)))
		ok(t, bucket.PutTTL(k, k, time.Hour))
		ok(t, bucket.PutEntry(sift.Entry{Key: k, Value: k}))
		ok(t, bucket.Delete(k))
	}) - testing.AllocsPerRun(200, func() {
		ok(t, s.Put(k, k))
		ok(t, errorOf(s.Has(k)))
		ok(t, s.PutTTL(k, k, time.Hour))
		ok(t, s.PutEntry(sift.Entry{Key: k, Value: k}))
		ok(t, s.Delete(k))
	}); n > 0 {
		t.Errorf("writes and Has allocate %v times more in a bucket", n)
	}
}
