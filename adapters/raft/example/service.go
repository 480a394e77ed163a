package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
	siftraft "github.com/siftkv/sift/adapters/raft"
)

const maxValueBytes = 1 << 20

// command is what raft replicates.
type command struct {
	Key, Value []byte
	Delete     bool
}

func applyCommand(txn *sift.Txn, entry *raft.Log) (any, error) {
	var c command
	if err := json.Unmarshal(entry.Data, &c); err != nil {
		return nil, fmt.Errorf("%w: %w", siftraft.ErrRejected, err)
	}
	if c.Delete {
		return nil, txn.Delete(c.Key)
	}
	return nil, txn.Put(c.Key, c.Value)
}

type service struct {
	node  *raft.Raft
	state *siftraft.FSM
}

func newHandler(node *raft.Raft, state *siftraft.FSM) http.Handler {
	s := service{node, state}
	mux := http.NewServeMux()
	mux.Handle("GET /{key}", s.handle(s.get))
	mux.Handle("PUT /{key}", s.handle(s.write))
	mux.Handle("DELETE /{key}", s.handle(s.write))
	return mux
}

// handle turns an operation's error into a status, or a redirect to the leader.
func (s service) handle(operation func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := operation(w, r)
		_, leader := s.node.LeaderWithID()
		_, tooLarge := errors.AsType[*http.MaxBytesError](err)
		switch {
		case err == nil:
		case errors.Is(err, raft.ErrNotLeader) && leader != "":
			http.Redirect(w, r, "http://"+string(leader)+r.URL.RequestURI(), http.StatusTemporaryRedirect)
		case errors.Is(err, sift.ErrNotFound):
			http.Error(w, "no such key", http.StatusNotFound)
		case errors.Is(err, sift.ErrInvalid) || tooLarge:
			http.Error(w, err.Error(), http.StatusBadRequest)
		default:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}

func (s service) get(w http.ResponseWriter, r *http.Request) error {
	// Once a barrier commits, this node has applied every acknowledged write.
	if err := s.node.Barrier(timeout).Error(); err != nil {
		return err
	}
	var value []byte
	err := s.state.View(func(view *sift.Snapshot) (err error) {
		value, err = view.Get([]byte(r.PathValue("key")))
		return err
	})
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, err = w.Write(value)
	return err
}

func (s service) write(w http.ResponseWriter, r *http.Request) error {
	value, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxValueBytes))
	if err != nil {
		return err
	}
	data, err := json.Marshal(command{Key: []byte(r.PathValue("key")), Value: value, Delete: r.Method == http.MethodDelete})
	if err != nil {
		return err
	}
	future := s.node.Apply(data, timeout)
	if err := future.Error(); err != nil {
		return err
	}
	err, _ = future.Response().(error)
	return err
}
