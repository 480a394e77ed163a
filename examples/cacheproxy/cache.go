package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/filter"
)

const (
	maxBodyBytes = 32 << 20
	rememberURLs = 1_000_000
)

// A cache is an http.RoundTripper that stores a response only when its URL comes a second time.
type cache struct {
	db *sift.DB

	mu   sync.Mutex
	door *filter.Doorkeeper

	hits, writes, firstSightings atomic.Int64
}

func newCache(db *sift.DB) *cache { return &cache{db: db, door: filter.NewDoorkeeper(rememberURLs)} }

func (c *cache) proxyTo(origin *url.URL) http.Handler {
	return &httputil.ReverseProxy{Transport: c, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(origin) }}
}

func (c *cache) RoundTrip(req *http.Request) (*http.Response, error) {
	key := []byte(req.URL.String())
	switch {
	case len(key) > sift.MaxKeyBytes:
		return http.DefaultTransport.RoundTrip(req)
	case req.Method != http.MethodGet && req.Method != http.MethodHead:
		return c.change(key, req)
	case req.Method == http.MethodHead || hasAny(req.Header, "Authorization", "Cookie", "Range", "Cache-Control", "Pragma"):
		return http.DefaultTransport.RoundTrip(req)
	}
	stored, err := c.db.OpenValue(key)
	if err == nil {
		c.hits.Add(1)
		return readStored(stored, req)
	}
	if !errors.Is(err, sift.ErrNotFound) {
		return nil, err
	}

	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	ttl := lifetime(resp)
	if ttl == 0 {
		return resp, nil
	}
	if !c.seen(key) {
		c.firstSightings.Add(1)
		return resp, nil
	}
	whole, err := httputil.DumpResponse(resp, true)
	if err != nil {
		return nil, errors.Join(err, resp.Body.Close())
	}
	if err := c.db.PutTTL(key, whole, ttl); err != nil {
		log.Print(err) // the client can still have its answer
		return resp, nil
	}
	c.writes.Add(1)
	return resp, nil
}

// readStored reads only the head. The body comes from the store as the client takes it.
func readStored(stored *sift.ValueReader, req *http.Request) (*http.Response, error) {
	resp, err := http.ReadResponse(bufio.NewReader(stored), req)
	if err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{resp.Body, stored}
	return resp, nil
}

// change passes on a request that may alter a page, and then forgets the page.
func (c *cache) change(key []byte, req *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(req)
	if _, statErr := c.db.Stat(key); errors.Is(statErr, sift.ErrNotFound) {
		return resp, err // Most pages are not stored, and a delete is a write too.
	}
	if err := c.db.Delete(key); err != nil {
		log.Print(err) // the origin has acted, so the client must hear its answer
	}
	return resp, err
}

func (c *cache) seen(key []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.door.Seen(key)
}

// contents counts the stored responses and their bytes, and reads none of them.
func (c *cache) contents() (pages, bytes int, _ error) {
	for info, err := range c.db.List(sift.Range{}) {
		if err != nil {
			return 0, 0, err
		}
		pages, bytes = pages+1, bytes+info.ValueBytes
	}
	return pages, bytes, nil
}

// String compares the writes with those of a cache that stores every URL at first sight.
func (c *cache) String() string {
	return fmt.Sprintf("%d hits, %d writes; storing on the first request would have written %d",
		c.hits.Load(), c.writes.Load(), c.firstSightings.Load())
}

var plainMaxAge = regexp.MustCompile(`^(?:public, *)?max-age=(\d{1,9})$`)

// lifetime returns how long resp may be served to anyone. It says zero to all but the plainest case.
func lifetime(resp *http.Response) time.Duration {
	maxAge := plainMaxAge.FindStringSubmatch(strings.Join(resp.Header.Values("Cache-Control"), ","))
	if maxAge == nil || resp.StatusCode != http.StatusOK || resp.ContentLength < 0 || resp.ContentLength > maxBodyBytes ||
		hasAny(resp.Header, "Set-Cookie", "Vary", "Content-Encoding", "Age") {
		return 0
	}
	seconds, _ := strconv.Atoi(maxAge[1]) // nine digits always fit
	return time.Duration(seconds) * time.Second
}

func hasAny(header http.Header, names ...string) bool {
	for _, name := range names {
		if header.Get(name) != "" {
			return true
		}
	}
	return false
}
