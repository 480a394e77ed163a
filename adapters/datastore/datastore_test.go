package siftds

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"
	dstest "github.com/ipfs/go-datastore/test"

	"github.com/siftkv/sift"
)

var a, b, c = ds.NewKey("a"), ds.NewKey("b"), ds.NewKey("c")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open uses a small memtable, so that queries also meet tables.
func open(t *testing.T, dir string) *Datastore {
	t.Helper()
	d, err := Open(dir, sift.Options{NoSync: true, MemtableBytes: 256 << 10})
	check(t, err)
	t.Cleanup(func() { d.Close() })
	return d
}

func checkQuery(t *testing.T, d *Datastore, q query.Query, want ...query.Entry) {
	t.Helper()
	results, err := d.Query(t.Context(), q)
	check(t, err)
	got, err := results.Rest()
	check(t, err)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%v: got %v, want %v", q, got, want)
	}
}

func TestGoDatastoreSuite(t *testing.T) { dstest.SubtestAll(t, open(t, t.TempDir())) }

func TestEntriesExpireAcrossReopen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, dir := t.Context(), t.TempDir()
		d, start := open(t, dir), time.Now()
		check(t, d.PutWithTTL(ctx, a, []byte("1"), time.Minute))
		check(t, d.PutWithTTL(ctx, b, []byte("2"), time.Minute))
		check(t, d.SetTTL(ctx, b, time.Hour))
		check(t, d.PutWithTTL(ctx, c, []byte("3"), time.Minute))
		check(t, d.Put(ctx, c, []byte("4")))
		check(t, d.Close())

		d = open(t, dir)
		for key, want := range map[ds.Key]time.Time{a: start.Add(time.Minute), b: start.Add(time.Hour), c: {}} {
			if got, err := d.GetExpiration(ctx, key); err != nil || !got.Equal(want) {
				t.Fatalf("%v expires at %v, %v; want %v", key, got, err, want)
			}
		}

		time.Sleep(time.Minute)
		_, getErr := d.Get(ctx, a)
		_, expirationErr := d.GetExpiration(ctx, a)
		for _, err := range []error{getErr, expirationErr, d.SetTTL(ctx, a, time.Hour)} {
			if !errors.Is(err, ds.ErrNotFound) {
				t.Fatalf("an expired key gave %v", err)
			}
		}
		expiry, err := d.GetExpiration(ctx, b)
		check(t, err)
		checkQuery(t, d, query.Query{ReturnExpirations: true},
			query.Entry{Key: "/b", Value: []byte("2"), Size: 1, Expiration: expiry},
			query.Entry{Key: "/c", Value: []byte("4"), Size: 1})

		check(t, d.SetTTL(ctx, b, 0))
		check(t, d.PutWithTTL(ctx, c, nil, -time.Second))
		checkQuery(t, d, query.Query{})
	})
}

func filled(t *testing.T) *Datastore {
	t.Helper()
	d := open(t, t.TempDir())
	for key, value := range map[ds.Key]string{a: "z", b: "yy", c: "x"} {
		check(t, d.Put(t.Context(), key, []byte(value)))
	}
	return d
}

func TestKeysOnlyQueryStillFiltersAndOrdersByValue(t *testing.T) {
	checkQuery(t, filled(t), query.Query{
		KeysOnly: true,
		Filters:  []query.Filter{query.FilterValueCompare{Op: query.GreaterThan, Value: []byte("x")}},
		Orders:   []query.Order{query.OrderByValue{}},
	}, query.Entry{Key: "/b", Size: 2}, query.Entry{Key: "/a", Size: 1})
}

func TestInterruptedQueryEndsInAnError(t *testing.T) {
	for _, cause := range []error{context.Canceled, sift.ErrClosed} {
		d := filled(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		results, err := d.Query(ctx, query.Query{})
		check(t, err)
		if first, _ := results.NextSync(); first.Key != "/a" {
			t.Fatalf("got %v first", first)
		}
		if errors.Is(cause, context.Canceled) {
			cancel()
		} else {
			check(t, d.Close())
		}
		if _, err := results.Rest(); !errors.Is(err, cause) {
			t.Errorf("got %v, want %v", err, cause)
		}
	}
}

func TestQueriesReleaseTheirViews(t *testing.T) {
	d := filled(t)
	checkQuery(t, d, query.Query{KeysOnly: true, Limit: 1}, query.Entry{Key: "/a", Size: 1})
	for _, err := range ds.QueryIter(t.Context(), d, query.Query{}) {
		check(t, err)
		break
	}
	if pinned := d.DB().Stats().Views.Pinned; pinned != 0 {
		t.Fatalf("%d views are still pinned", pinned)
	}
}

func TestBatchWithABadKeyCommitsNothing(t *testing.T) {
	ctx, d := t.Context(), open(t, t.TempDir())
	batch, err := d.Batch(ctx)
	check(t, err)
	check(t, batch.Put(ctx, a, nil))
	check(t, batch.Put(ctx, ds.NewKey(string(make([]byte, sift.MaxKeyBytes))), nil))
	if err := batch.Commit(ctx); !errors.Is(err, sift.ErrInvalid) {
		t.Fatalf("got %v, want ErrInvalid", err)
	}
	checkQuery(t, d, query.Query{})
}

func TestCollectGarbageLowersDiskUsage(t *testing.T) {
	ctx, d := t.Context(), open(t, t.TempDir())
	usage := func() uint64 {
		check(t, d.CollectGarbage(ctx))
		check(t, d.Check(ctx))
		bytes, err := d.DiskUsage(ctx)
		check(t, err)
		return bytes
	}
	check(t, d.Put(ctx, a, make([]byte, 1<<20)))
	before := usage()
	check(t, d.Delete(ctx, a))
	if after := usage(); after >= before {
		t.Fatalf("usage went from %d to %d bytes", before, after)
	}
}

func TestReusedBatchDoesNotRepeatItsWrites(t *testing.T) {
	d, ctx := open(t, t.TempDir()), t.Context()
	batch, err := d.Batch(ctx)
	check(t, err)
	check(t, errors.Join(batch.Put(ctx, a, []byte("old")), batch.Commit(ctx), d.Put(ctx, a, []byte("new")),
		batch.Put(ctx, b, nil), batch.Commit(ctx)))
	if got, err := d.Get(ctx, a); err != nil || string(got) != "new" {
		t.Errorf("got %q, %v", got, err)
	}
}
