package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/siftkv/sift"
)

// A replica keeps its copy in a bucket, and its state beside that. The two change in one batch, so
// after a crash it goes on from exactly where it was. A snapshot is loaded into another bucket,
// so readers never see half of one.
type replica struct {
	db      *sift.DB
	primary string // a URL
	// advanced is told of each new state.
	advanced func(state)
}

type state struct {
	Snapshots int // how many have been loaded, which names the bucket
	Position  sift.Position
}

var stateKey = []byte("state")

func (s state) bucket() string { return fmt.Sprint(s.Snapshots) }

func readState(r sift.Reader) (s state, err error) {
	text, err := r.Get(stateKey)
	if errors.Is(err, sift.ErrNotFound) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	return s, json.Unmarshal(text, &s)
}

// view lends use the copy as of one moment.
func (r *replica) view(use func(sift.Reader) error) error {
	snapshot, err := r.db.NewSnapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	s, err := readState(snapshot)
	if err != nil {
		return err
	}
	return use(snapshot.Bucket(s.bucket()))
}

const retryAfter = 100 * time.Millisecond

// follow keeps the copy up to date until ctx ends.
func (r *replica) follow(ctx context.Context) {
	for {
		err := r.applyChanges(ctx)
		if errors.Is(err, sift.ErrHistoryGone) {
			err = r.loadSnapshot(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			log.Printf("replica: %v", err)
			time.Sleep(retryAfter)
		}
	}
}

func (r *replica) applyChanges(ctx context.Context) error {
	s, err := readState(r.db)
	if err != nil {
		return err
	}
	return r.get(ctx, "/changes?after="+s.Position.String(), func(m message) (done bool, err error) {
		if m.Gone {
			return true, sift.ErrHistoryGone
		}
		return false, r.apply(new(sift.Batch), s, m)
	})
}

func (r *replica) loadSnapshot(ctx context.Context) error {
	old, err := readState(r.db)
	if err != nil {
		return err
	}
	next := state{Snapshots: old.Snapshots + 1}
	if err := r.db.Bucket(next.bucket()).DeleteAll(); err != nil { // An earlier try may have left a part.
		return err
	}
	return r.get(ctx, "/snapshot", func(m message) (done bool, err error) {
		var batch sift.Batch
		if done = m.Position != nil; done {
			batch.DeleteRange(r.db.Bucket(old.bucket()).Range())
		}
		return done, r.apply(&batch, next, m)
	})
}

// apply commits a batch with a message's writes, and with the state that they lead to.
func (r *replica) apply(batch *sift.Batch, s state, m message) error {
	bucket := r.db.Bucket(s.bucket())
	for _, op := range m.Ops {
		switch op.Key = bucket.Key(op.Key); {
		case op.Kind == sift.OpPut:
			batch.PutEntry(op.Entry)
		case op.Kind == sift.OpDelete:
			batch.Delete(op.Key)
		case op.End == nil:
			batch.DeleteRange(sift.Range{Start: op.Key, End: bucket.Range().End})
		default:
			batch.DeleteRange(sift.Range{Start: op.Key, End: bucket.Key(op.End)})
		}
	}
	if m.Position == nil {
		return r.db.Apply(batch)
	}
	s.Position = *m.Position
	text, _ := json.Marshal(s) // A number and a position always marshal.
	batch.Put(stateKey, text)
	err := r.db.Apply(batch)
	if err == nil {
		r.advanced(s)
	}
	return err
}

// get passes a response's messages to handle, until that is done.
func (r *replica) get(ctx context.Context, path string, handle func(message) (done bool, err error)) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.primary+path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: status %d", path, response.StatusCode)
	}
	for in := json.NewDecoder(response.Body); ; {
		var m message
		if err := in.Decode(&m); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if done, err := handle(m); done || err != nil {
			return err
		}
	}
}
