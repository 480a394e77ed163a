package siftds

import (
	"bytes"
	"context"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	"github.com/siftkv/sift"
)

// Query reads one consistent view, which it holds until the results end or are closed.
// It visits only the keys under q.Prefix, and streams them unless q orders them by
// something other than the key, which sorts in memory.
func (o operations) Query(ctx context.Context, q query.Query) (query.Results, error) {
	var cursor *sift.Cursor
	if err := o.read(ctx, func(r sift.Reader) (err error) {
		cursor, err = r.NewCursor(children(q.Prefix))
		return err
	}); err != nil {
		return nil, err
	}
	s := &scan{ctx: ctx, turn: o.turn, cursor: cursor, move: cursor.First, step: cursor.Next, expirations: q.ReturnExpirations}

	rest := q // what the cursor cannot do
	rest.Prefix = ""
	if len(q.Orders) > 0 {
		// Keys are unique, so no order after one by key matters.
		switch q.Orders[0].(type) {
		case query.OrderByKey, *query.OrderByKey:
			rest.Orders = nil
		case query.OrderByKeyDescending, *query.OrderByKeyDescending:
			rest.Orders, s.move, s.step = nil, cursor.Last, cursor.Prev
		}
	}
	// Filters and orders may look at values that the caller does not want back.
	s.values = !q.KeysOnly || len(rest.Filters) > 0 || len(rest.Orders) > 0

	results := query.NaiveQueryApply(rest, query.ResultsFromIterator(q, query.Iterator{Next: s.next, Close: s.close}))
	if q.KeysOnly && s.values {
		results = withoutValues(results)
	}
	return results, nil
}

// children is the range of the keys strictly below a path: "/a/b" for "/a", but neither
// "/a" nor "/ab".
func children(prefix string) sift.Range {
	parent := ds.NewKey(prefix).String()
	if parent == "/" {
		return sift.Range{}
	}
	return sift.Prefix([]byte(parent + "/"))
}

// scan turns a cursor into query results.
type scan struct {
	ctx                 context.Context
	turn                turn
	cursor              *sift.Cursor // nil once closed
	move, step          func() bool  // the next move, and every later one
	values, expirations bool
}

func (s *scan) next() (query.Result, bool) {
	s.turn.take()
	defer s.turn.give()
	if s.cursor == nil {
		return query.Result{}, false
	}
	if err := s.ctx.Err(); err != nil {
		_ = s.release()
		return query.Result{Error: err}, true
	}
	if !s.move() {
		// Results drop the error from Close, so it has to be a result of its own.
		err := s.release()
		return query.Result{Error: err}, err != nil
	}
	s.move = s.step
	entry := query.Entry{Key: string(s.cursor.Key()), Size: len(s.cursor.Value())}
	if s.values {
		entry.Value = bytes.Clone(s.cursor.Value())
	}
	if s.expirations {
		entry.Expiration = s.cursor.Expires()
	}
	return query.Result{Entry: entry}, true
}

func (s *scan) close() error {
	s.turn.take()
	defer s.turn.give()
	return s.release()
}

// release may be called more than once.
func (s *scan) release() error {
	cursor := s.cursor
	if cursor == nil {
		return nil
	}
	s.cursor = nil
	return cursor.Close()
}

func withoutValues(results query.Results) query.Results {
	return query.ResultsFromIterator(results.Query(), query.Iterator{
		Next: func() (query.Result, bool) {
			result, ok := results.NextSync()
			result.Value = nil
			return result, ok
		},
		Close: results.Close,
	})
}
