package behaviour

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/siftkv/sift"
)

// A bucketed is a DB, a Snapshot or a Txn.
type bucketed interface {
	Bucket(name string) *sift.Bucket
	Buckets() iter.Seq2[string, error]
}

// modelBuckets are names whose prefixes are neighbours, and those prefixes.
var modelBuckets = [][2]string{
	{"", "/"}, {"1", "1/"}, {"1.", "1./"}, {"10", "10/"}, {"1/0", "1%2F0/"}, {"1%2F0", "1%252F0/"}, {"\xff", "\xff/"},
	{"com.example.accounts", "com.example.accounts/"},
}

func (m *modelRun) pickBucket(from bucketed) (*sift.Bucket, []byte) {
	picked := modelBuckets[m.rand.IntN(len(modelBuckets))]
	return from.Bucket(picked[0]), []byte(picked[1])
}

// under returns the entries that start with prefix, without it.
func (o *oracle) under(prefix []byte) *oracle {
	inner := new(oracle)
	for _, e := range o.within(sift.Prefix(prefix)) {
		inner.entries = append(inner.entries, &sift.Entry{Key: e.Key[len(prefix):], Value: e.Value, Expires: e.Expires})
	}
	return inner
}

// replaceUnder is the inverse of under.
func (o *oracle) replaceUnder(prefix []byte, inner *oracle) {
	var entries []*sift.Entry
	for _, e := range inner.entries {
		entries = append(entries, &sift.Entry{Key: slices.Concat(prefix, e.Key), Value: e.Value, Expires: e.Expires})
	}
	start, end := o.bounds(sift.Prefix(prefix))
	o.entries = slices.Replace(o.entries, start, end, entries...)
}

func (m *modelRun) writeBucket(from bucketed, want *oracle) {
	bucket, prefix := m.pickBucket(from)
	inner := want.under(prefix)
	for range 1 + m.skewed(10) {
		switch key := append(slices.Clip(m.key()), 0); m.rand.IntN(60) {
		case 0:
			ok(m.t, errors.Join(inner.DeleteAll(), bucket.DeleteAll()))
		case 1:
			ok(m.t, errors.Join(inner.DeleteRange(sift.Range{Start: key}), bucket.DeleteFrom(key)))
		case 2, 3, 4, 5, 6, 7:
			m.addInBucket(bucket, inner)
		default:
			inner.mirror(m.t, bucket, m.randomWrite())
		}
	}
	want.replaceUnder(prefix, inner)
}

// addInBucket leaves alone a counter that another write has replaced.
func (m *modelRun) addInBucket(bucket *sift.Bucket, want *oracle) {
	key, delta := []byte("counter"), int64(m.rand.IntN(200)-100)
	var before int64
	if e := want.find(key); e != nil {
		if before, _ = strconv.ParseInt(string(e.Value), 10, 64); fmt.Sprint(before) != string(e.Value) || !e.Expires.IsZero() {
			return
		}
	}
	if sum, err := bucket.Add(key, delta); sum != before+delta || err != nil {
		m.t.Fatalf("Add of %d to %d gave %d, %v", delta, before, sum, err)
	}
	ok(m.t, want.Put(key, fmt.Append(nil, before+delta)))
}

func (m *modelRun) readBucket(from bucketed, want *oracle) {
	bucket, prefix := m.pickBucket(from)
	inner := want.under(prefix)
	if m.read(bucket, inner); len(inner.entries) > 0 {
		inner.checkKeys(m.t, bucket, inner.entries[m.rand.IntN(len(inner.entries))].Key)
	}
	var names []string
	for _, e := range want.entries {
		escaped, _, inBucket := strings.Cut(string(e.Key), "/")
		if !inBucket || strings.Count(escaped, "%") != strings.Count(escaped, "%25")+strings.Count(escaped, "%2F") {
			continue
		}
		names = append(names, strings.ReplaceAll(strings.ReplaceAll(escaped, "%2F", "/"), "%25", "%"))
	}
	wantBuckets(m.t, from, slices.Compact(names)...)
}

func wantBuckets(t testing.TB, from bucketed, want ...string) {
	t.Helper()
	var got []string
	for name, err := range from.Buckets() {
		ok(t, err)
		got = append(got, name)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the buckets are %q, want %q", got, want)
	}
}

func sameInfo(got sift.Info, want *sift.Entry) bool {
	return want != nil && bytes.Equal(got.Key, want.Key) && got.ValueBytes == len(want.Value) && got.Expires.Equal(want.Expires)
}

// describeValues checks Stat, OpenValue and List.
func (m *modelRun) describeValues(r sift.Reader, want *oracle) {
	for _, key := range m.keys(4) {
		info, statErr := r.Stat(key)
		value, err := r.OpenValue(key)
		e := want.find(key)
		if e == nil {
			wantError(m.t, "Stat", statErr, sift.ErrNotFound)
			wantError(m.t, "OpenValue", err, sift.ErrNotFound)
			continue
		}
		ok(m.t, errors.Join(statErr, err))
		offset := m.rand.IntN(len(e.Value) + 1)
		ok(m.t, errorOf(value.Seek(int64(offset), io.SeekStart)))
		rest, err := io.ReadAll(value)
		if ok(m.t, errors.Join(err, value.Close())); !sameInfo(info, e) || !bytes.Equal(rest, e.Value[offset:]) {
			m.t.Fatalf("Stat gave %+v and OpenValue %.24q from %d, want %s", info, rest, offset, describe(e))
		}
	}
	bounds, limit := m.readRange(), 1+m.skewed(300)
	var listed []sift.Info
	for info, err := range r.List(bounds) {
		ok(m.t, err)
		if listed = append(listed, info); len(listed) == limit {
			break
		}
	}
	if entries := want.within(bounds); !slices.EqualFunc(listed, entries[:min(limit, len(entries))], sameInfo) {
		m.t.Fatalf("List of %.80q gave %d items that differ from the first %d of %d", bounds, len(listed), limit, len(entries))
	}
}

// estimate checks what holds in any state. Other tests check how close it comes.
func (m *modelRun) estimate() {
	bounds := m.readRange()
	size, err := m.store.Estimate(bounds)
	ok(m.t, err)
	if size.Keys < 0 || size.DiskBytes < 0 || size.DiskBytes == 0 && len(m.want.within(bounds)) > 0 {
		m.t.Fatalf("Estimate of %.80q is %+v for %d keys", bounds, size, len(m.want.within(bounds)))
	}
}
