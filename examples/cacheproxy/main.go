// Cacheproxy is a caching HTTP proxy that stores a URL on its second request. Most URLs never get one,
// so a Bloom filter of those seen lately saves most of the writes.
//
//	go run ./examples/cacheproxy                               # replays made-up traffic
//	go run ./examples/cacheproxy -origin http://localhost:3000 # serves until Ctrl-C
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/signal"
	"time"

	"github.com/siftkv/sift"
)

func main() {
	origin := flag.String("origin", "", "URL of the server to stand in front of; none replays made-up traffic")
	listen := flag.String("listen", "localhost:8080", "address to serve on, with -origin")
	dir := flag.String("dir", "", "directory of the store; none keeps it in memory")
	flag.Parse()

	db, err := sift.Open(*dir, sift.Options{InMemory: *dir == "", NoSync: true})
	if err != nil {
		log.Fatal(err)
	}
	c := newCache(db)
	if *origin == "" {
		fmt.Println("replaying 20,000 requests")
		err = replay(c, 20_000)
	} else {
		err = serve(c, *origin, *listen)
	}
	pages, bytes, listErr := c.contents()
	if err := errors.Join(err, listErr, db.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v\n%d pages are stored, in %d bytes\n", c, pages, bytes)
}

func serve(c *cache, origin, listen string) error {
	target, err := url.Parse(origin)
	if err != nil || target.Host == "" {
		return fmt.Errorf("-origin %q is not a URL such as http://localhost:3000", origin)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	server := &http.Server{Addr: listen, Handler: c.proxyTo(target), ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		stop() // a second Ctrl-C does not wait
		return server.Shutdown(context.Background())
	}
}

// replay sends the proxy requests for a few popular pages and a long tail of rare ones.
func replay(c *cache, requests int) error {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=3600")
		_, _ = io.WriteString(w, r.URL.Path)
	}))
	defer origin.Close()
	proxy := c.proxyTo(&url.URL{Scheme: "http", Host: origin.Listener.Addr().String()})
	pages := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, 1_000_000)
	for range requests {
		path, reply := fmt.Sprint("/page/", pages.Uint64()), httptest.NewRecorder()
		if proxy.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil)); reply.Body.String() != path {
			return fmt.Errorf("%s gave status %d and %q", path, reply.Code, reply.Body)
		}
	}
	return nil
}
