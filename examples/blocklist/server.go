package main

import (
	"fmt"
	"net/http"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/filter"
)

// newServer serves a store whose keys are the blocked URLs.
func newServer(db *sift.DB) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /filter", func(w http.ResponseWriter, _ *http.Request) {
		f, err := export(db)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = f.WriteTo(w) // the client notices a short download
	})
	mux.HandleFunc("GET /blocked", func(w http.ResponseWriter, r *http.Request) {
		blocked, err := db.Has([]byte(r.FormValue("url")))
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprint(w, blocked)
	})
	return mux
}

// export returns a filter of every key. It is a Ribbon, the smallest to download.
func export(db *sift.DB) (filter.Filter, error) {
	var hashes []filter.Hash
	for info, err := range db.List(sift.Range{}) {
		if err != nil {
			return nil, err
		}
		hashes = append(hashes, filter.Sum(info.Key))
	}
	return filter.NewRibbonFromHashes(hashes, 0.001)
}
