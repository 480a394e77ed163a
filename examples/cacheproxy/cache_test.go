package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siftkv/sift"
)

func testCache(t *testing.T) *cache {
	db, err := sift.Open("", sift.Options{InMemory: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return newCache(db)
}

func TestOnlyASharedPageIsStoredAndOnItsSecondRequest(t *testing.T) {
	for name, c := range map[string]struct {
		method            string
		request, response http.Header
		fetches           int64 // for four requests
	}{
		"shared":     {"GET", nil, nil, 2},
		"post":       {"POST", nil, nil, 4},
		"signed in":  {"GET", http.Header{"Cookie": {"id=1"}}, nil, 4},
		"reload":     {"GET", http.Header{"Cache-Control": {"no-cache"}}, nil, 4},
		"new cookie": {"GET", nil, http.Header{"Set-Cookie": {"id=1"}}, 4},
		"private":    {"GET", nil, http.Header{"Cache-Control": {"max-age=60", "private"}}, 4},
		"stale":      {"GET", nil, http.Header{"Cache-Control": {"max-age=0"}}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			var fetches atomic.Int64
			origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fetches.Add(1)
				w.Header().Set("Cache-Control", "public, max-age=3600")
				for key, values := range c.response {
					w.Header()[key] = values
				}
				_, _ = io.WriteString(w, "page")
			}))
			defer origin.Close()
			proxy := testCache(t).proxyTo(&url.URL{Scheme: "http", Host: origin.Listener.Addr().String()})
			for range 4 {
				req, reply := httptest.NewRequest(c.method, "/a", nil), httptest.NewRecorder()
				if c.request != nil {
					req.Header = c.request
				}
				if proxy.ServeHTTP(reply, req); reply.Body.String() != "page" {
					t.Fatalf("got status %d and %q", reply.Code, reply.Body)
				}
			}
			if fetches.Load() != c.fetches {
				t.Errorf("the origin saw %d requests, want %d", fetches.Load(), c.fetches)
			}
		})
	}
}

func TestChangedPageIsFetchedAgain(t *testing.T) {
	var version atomic.Int64
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			version.Add(1)
		}
		w.Header().Set("Cache-Control", "max-age=3600")
		fmt.Fprint(w, version.Load())
	}))
	defer origin.Close()
	proxy := testCache(t).proxyTo(&url.URL{Scheme: "http", Host: origin.Listener.Addr().String()})
	var got string
	for _, method := range []string{"GET", "GET", "PUT", "GET"} {
		reply := httptest.NewRecorder()
		proxy.ServeHTTP(reply, httptest.NewRequest(method, "/a", nil))
		got += reply.Body.String()
	}
	if got != "0011" {
		t.Errorf("the versions were %s, want 0011", got)
	}
}

func TestLargePageIsServedFromTheStore(t *testing.T) {
	page := strings.Repeat("a large page ", 200_000)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=3600")
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(page))
	}))
	defer origin.Close()
	c := testCache(t)
	proxy := c.proxyTo(&url.URL{Scheme: "http", Host: origin.Listener.Addr().String()})
	for range 3 {
		reply := httptest.NewRecorder()
		if proxy.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/a", nil)); reply.Body.String() != page {
			t.Fatalf("got status %d and %d bytes", reply.Code, reply.Body.Len())
		}
	}
	if pages, bytes, err := c.contents(); err != nil || pages != 1 || bytes < len(page) || c.hits.Load() != 1 {
		t.Errorf("%d pages in %d bytes, %v; %v", pages, bytes, err, c)
	}
}

func TestMostWritesAreSaved(t *testing.T) {
	c := testCache(t)
	if err := replay(c, 2000); err != nil {
		t.Fatal(err)
	}
	if c.hits.Load() < 800 || c.writes.Load() > c.firstSightings.Load()/4 {
		t.Error(c)
	}
}
