package main

import (
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"slices"

	"github.com/siftkv/sift"
)

// A message is one line of a response. It is a batch, or a part of a snapshot.
type message struct {
	Ops []sift.Op `json:",omitempty"`
	// Position is where the store stands after Ops. Of a snapshot's parts, only the last has one.
	Position *sift.Position `json:",omitempty"`
	// Gone ends the changes, and says that the replica needs a snapshot.
	Gone bool `json:",omitempty"`
}

const partBytes = 256 << 10

// newPrimary serves a store that keeps history. Whoever reaches it can read all of the store.
func newPrimary(db *sift.DB) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /changes", func(w http.ResponseWriter, r *http.Request) {
		var after sift.Position
		if err := after.UnmarshalText([]byte(r.FormValue("after"))); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		report(r, sendChanges(w, r, db, after))
	})
	mux.HandleFunc("GET /snapshot", func(w http.ResponseWriter, r *http.Request) { report(r, sendSnapshot(w, db)) })
	return mux
}

// report logs why a response ended early. The replica sees that it did, and asks again.
func report(r *http.Request, err error) {
	if err != nil && r.Context().Err() == nil {
		log.Printf("primary: %v", err)
	}
}

func sendChanges(w http.ResponseWriter, r *http.Request, db *sift.DB, after sift.Position) error {
	out, response := json.NewEncoder(w), http.NewResponseController(w)
	for change, err := range db.Changes(r.Context(), after) {
		if errors.Is(err, sift.ErrHistoryGone) {
			return out.Encode(message{Gone: true})
		}
		if err == nil {
			err = out.Encode(message{Ops: slices.Collect(change.Batch.All()), Position: &change.Position})
		}
		if err == nil {
			err = response.Flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sendSnapshot(w http.ResponseWriter, db *sift.DB) error {
	snapshot, err := db.NewSnapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	out, bytes := json.NewEncoder(w), 0
	var part message
	for entry, err := range snapshot.Scan(sift.Range{}) {
		if err == nil && bytes >= partBytes {
			err = out.Encode(part)
			part, bytes = message{}, 0
		}
		if err != nil {
			return err
		}
		part.Ops = append(part.Ops, sift.Op{Kind: sift.OpPut, Entry: entry})
		bytes += len(entry.Key) + len(entry.Value)
	}
	part.Position = new(snapshot.Position())
	return out.Encode(part)
}
