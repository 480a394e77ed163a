package siftds

import (
	"bytes"
	"context"
	"iter"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	"github.com/siftkv/sift"
)

// Query reads one consistent view, which it holds until the results end or are closed.
// It visits only the keys under q.Prefix, and streams them unless q orders them by
// something other than the key, which sorts in memory. A query for keys alone, in
// ascending order and with no filter, reads no large value.
func (o operations) Query(ctx context.Context, q query.Query) (query.Results, error) {
	rest, backward := q, false // rest is what the store cannot do
	rest.Prefix = ""
	if len(q.Orders) > 0 {
		// Keys are unique, so no order after one by key matters.
		switch q.Orders[0].(type) {
		case query.OrderByKey, *query.OrderByKey:
			rest.Orders = nil
		case query.OrderByKeyDescending, *query.OrderByKeyDescending:
			rest.Orders, backward = nil, true
		}
	}
	// Filters and orders may look at values that the caller does not want back.
	values := !q.KeysOnly || len(rest.Filters) > 0 || len(rest.Orders) > 0
	s := &scan{ctx: ctx, turn: o.turn, expirations: q.ReturnExpirations}
	if err := o.read(ctx, func(r sift.Reader) (err error) {
		if values || backward {
			s.source, err = openCursor(r, children(q.Prefix), backward, values)
		} else {
			s.source, err = openList(r, children(q.Prefix))
		}
		return err
	}); err != nil {
		return nil, err
	}

	results := query.NaiveQueryApply(rest, query.ResultsFromIterator(q, query.Iterator{Next: s.next, Close: s.close}))
	if q.KeysOnly && values {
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

// A source yields entries from the view that it was opened with.
type source struct {
	next func() (query.Entry, bool)
	// close returns the error that ended the entries, if one did.
	close func() error
}

func openCursor(r sift.Reader, keys sift.Range, backward, values bool) (*source, error) {
	cursor, err := r.NewCursor(keys)
	if err != nil {
		return nil, err
	}
	step := cursor.Next
	if backward {
		step = cursor.Prev
	}
	return &source{close: cursor.Close, next: func() (query.Entry, bool) {
		ok := step()
		entry := query.Entry{Key: string(cursor.Key()), Size: len(cursor.Value()), Expiration: cursor.Expires()}
		if values {
			entry.Value = bytes.Clone(cursor.Value())
		}
		return entry, ok
	}}, nil
}

// openList keeps one entry ahead, since a list takes its view when it is first asked for one.
func openList(r sift.Reader, keys sift.Range) (*source, error) {
	pull, stop := iter.Pull2(r.List(keys))
	info, err, ok := pull()
	if err != nil {
		stop()
		return nil, err
	}
	return &source{close: func() error { stop(); return err }, next: func() (query.Entry, bool) {
		if !ok || err != nil {
			return query.Entry{}, false
		}
		entry := query.Entry{Key: string(info.Key), Size: info.ValueBytes, Expiration: info.Expires}
		info, err, ok = pull()
		return entry, true
	}}, nil
}

// scan turns a source into query results.
type scan struct {
	ctx         context.Context
	turn        turn
	source      *source // nil once closed
	expirations bool
}

func (s *scan) next() (query.Result, bool) {
	s.turn.take()
	defer s.turn.give()
	if s.source == nil {
		return query.Result{}, false
	}
	if err := s.ctx.Err(); err != nil {
		_ = s.release()
		return query.Result{Error: err}, true
	}
	entry, ok := s.source.next()
	if !ok {
		// Results drop the error from Close, so it has to be a result of its own.
		err := s.release()
		return query.Result{Error: err}, err != nil
	}
	if !s.expirations {
		entry.Expiration = time.Time{}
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
	source := s.source
	if source == nil {
		return nil
	}
	s.source = nil
	return source.close()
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
