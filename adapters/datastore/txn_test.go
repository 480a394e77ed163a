package siftds

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"
	dstest "github.com/ipfs/go-datastore/test"

	"github.com/siftkv/sift"
)

func begin(t *testing.T, d *Datastore, readOnly bool) ds.Txn {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // which must not end the transaction
	txn, err := d.NewTransaction(ctx, readOnly)
	check(t, err)
	t.Cleanup(func() { txn.Discard(t.Context()) })
	return txn
}

func checkValue(t *testing.T, r ds.Read, key ds.Key, want string) {
	t.Helper()
	if got, err := r.Get(t.Context(), key); err != nil || string(got) != want {
		t.Fatalf("%v is %q, %v; want %q", key, got, err, want)
	}
}

// txnStore makes a transaction a datastore, since go-datastore's suite has no tests for one.
type txnStore struct{ ds.Txn }

func (txnStore) Sync(context.Context, ds.Key) error { return nil }
func (txnStore) Close() error                       { return nil }

func TestGoDatastoreSuiteInATransaction(t *testing.T) {
	d := open(t, t.TempDir())
	for _, test := range []func(*testing.T, ds.Datastore){
		dstest.SubtestBasicPutGet, dstest.SubtestNotFounds, dstest.SubtestPrefix, dstest.SubtestOrder, dstest.SubtestLimit,
		dstest.SubtestFilter, dstest.SubtestManyKeysAndQuery, dstest.SubtestReturnSizes,
	} {
		txn := begin(t, d, false)
		test(t, txnStore{txn})
		txn.Discard(t.Context())
	}
}

func TestTransactionCommitsAllOrNothing(t *testing.T) {
	ctx, d := t.Context(), filled(t)
	winner, loser, discarded := begin(t, d, false), begin(t, d, false), begin(t, d, false)
	for i, txn := range []ds.Txn{winner, loser, discarded} {
		checkValue(t, txn, a, "z")
		check(t, errors.Join(txn.Put(ctx, a, fmt.Append(nil, i)), txn.Put(ctx, b, fmt.Append(nil, i))))
	}
	check(t, winner.(ds.TTL).SetTTL(ctx, c, time.Hour))
	discarded.Discard(ctx)
	checkValue(t, d, a, "z")
	check(t, winner.Commit(ctx))
	winner.Discard(ctx)
	if err := loser.Commit(ctx); !errors.Is(err, sift.ErrConflict) {
		t.Errorf("the second Commit gave %v", err)
	}
	if err := discarded.Commit(ctx); !errors.Is(err, sift.ErrClosed) {
		t.Errorf("Commit after Discard gave %v", err)
	}
	checkValue(t, d, a, "0")
	checkValue(t, d, b, "0")
	if expires, err := d.GetExpiration(ctx, c); err != nil || expires.IsZero() {
		t.Errorf("the expiry is %v, %v", expires, err)
	}
}

func TestReadOnlyTransactionIsASnapshot(t *testing.T) {
	ctx, d := t.Context(), filled(t)
	txn := begin(t, d, true)
	check(t, d.Delete(ctx, a))
	checkValue(t, txn, a, "z")
	for _, err := range []error{txn.Put(ctx, a, nil), txn.Delete(ctx, b), txn.(ds.TTL).SetTTL(ctx, c, time.Hour)} {
		if !errors.Is(err, sift.ErrReadOnly) {
			t.Errorf("a write gave %v", err)
		}
	}
	check(t, txn.Commit(ctx))
	if pinned := d.DB().Stats().Views.Pinned; pinned != 0 {
		t.Errorf("%d views are still pinned", pinned)
	}
}

func TestTransactionWritesWhileItsQueryRuns(t *testing.T) {
	ctx, d := t.Context(), open(t, t.TempDir())
	for i := range 1000 {
		check(t, d.PutWithTTL(ctx, ds.NewKey(fmt.Sprint(i)), nil, time.Hour))
	}
	txn := begin(t, d, false)
	results, err := txn.Query(ctx, query.Query{})
	check(t, err)
	for result := range results.Next() {
		check(t, result.Error)
		checkValue(t, txn, ds.RawKey(result.Key), "")
		check(t, txn.Delete(ctx, ds.RawKey(result.Key)))
	}
	check(t, txn.Commit(ctx))
	checkQuery(t, d, query.Query{})
}
