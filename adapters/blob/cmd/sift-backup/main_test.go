package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/siftkv/sift"
	siftblob "github.com/siftkv/sift/adapters/blob"
	"github.com/siftkv/sift/backup"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// command returns what it prints, on standard error unless it succeeds.
func command(t *testing.T, wantCode int, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if code := run(t.Context(), args, &stdout, &stderr); code != wantCode {
		t.Fatalf("%v gave %d, want %d: %s", args, code, wantCode, &stderr)
	} else if code != 0 {
		return stderr.String()
	}
	return stdout.String()
}

func storageAt(t *testing.T, url string) *siftblob.Storage {
	s, err := siftblob.Open(t.Context(), url)
	ok(t, err)
	t.Cleanup(func() { ok(t, s.Close()) })
	return s
}

func names(t *testing.T, s backup.Storage, prefix string) (all []string) {
	for name, err := range s.List(t.Context(), prefix) {
		ok(t, err)
		all = append(all, name)
	}
	return all
}

// service is a running store, whose keys count its writes.
type service struct {
	*sift.DB
	dir     string
	options sift.Options
	keys    int
}

func startService(t *testing.T, key []byte) *service {
	s := &service{dir: t.TempDir(), options: sift.Options{HistoryBytes: 1 << 20, Key: key}}
	var err error
	s.DB, err = sift.Open(s.dir, s.options)
	ok(t, err)
	t.Cleanup(func() { ok(t, s.Close()) })
	return s
}

func (s *service) write(t *testing.T) {
	s.keys++
	ok(t, s.Put(fmt.Append(nil, s.keys), []byte("value")))
	ok(t, s.Flush())
}

func (s *service) checkRestore(t *testing.T, wantKeys int, args ...string) {
	t.Helper()
	dir, keys := filepath.Join(t.TempDir(), "restored"), 0
	command(t, 0, append([]string{"restore", dir}, args...)...)
	db, err := sift.Open(dir, s.options)
	ok(t, err)
	defer db.Close()
	for _, err := range db.Scan(sift.Range{}) {
		ok(t, err)
		keys++
	}
	if keys != wantKeys {
		t.Fatalf("%d keys were restored, want %d", keys, wantKeys)
	}
}

// follow runs the command while the service writes, and until the repo has it all.
func (s *service) follow(t *testing.T, repo backup.Repo, args ...string) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	code := make(chan int, 1)
	go func() { code <- run(ctx, append([]string{"follow", s.dir}, args...), io.Discard, t.Output()) }()
	for range 2 {
		s.write(t)
		snapshot, err := s.NewSnapshot()
		ok(t, err)
		want := snapshot.Position()
		ok(t, snapshot.Close())
		for len(code) == 0 {
			if points, _ := repo.Points(ctx); len(points) > 0 && points[len(points)-1].Position == want {
				break
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
	if stop(); <-code != 0 {
		t.Fatal("follow failed")
	}
}

func testStorage(t *testing.T, endpoint string, manyNames int) {
	s, ctx := storageAt(t, bucketURL(endpoint, "contract")), t.Context()
	large := make([]byte, 17<<20) // It goes in parts.
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	for name, want := range map[string][]byte{"empty": nil, "small": large[:100], "large": large} {
		for _, cause := range []error{iotest.ErrTimeout, io.ErrUnexpectedEOF} {
			if err := s.Put(ctx, name, io.MultiReader(bytes.NewReader(want), iotest.ErrReader(cause))); !errors.Is(err, cause) {
				t.Fatalf("a Put whose reader failed gave %v", err)
			}
		}
		if _, err := s.Get(ctx, name); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("after a failed Put, Get gave %v", err)
		}
		ok(t, s.Put(ctx, name, bytes.NewReader(want)))
		r, err := s.Get(ctx, name)
		ok(t, err)
		got, err := io.ReadAll(r)
		if ok(t, errors.Join(err, r.Close())); !bytes.Equal(got, want) {
			t.Fatalf("%s came back as %d other bytes", name, len(got))
		}
	}
	ok(t, errors.Join(s.Delete(ctx, "large"), s.Delete(ctx, "large")))
	var want []string
	for i := range manyNames {
		want = append(want, fmt.Sprintf("name_%04d", i))
		ok(t, s.Put(ctx, want[i], strings.NewReader("x")))
	}
	if got := names(t, s, "name_"); !slices.Equal(got, want) || len(names(t, s, "")) != manyNames+2 {
		t.Fatalf("listed %d names, want %d", len(got), manyNames)
	}
	if got := names(t, storageAt(t, bucketURL(endpoint, "contrac")), ""); got != nil {
		t.Fatalf("another folder holds %v", got)
	}
}

func testCommands(t *testing.T, endpoint string) {
	key, keyFile := bytes.Repeat([]byte{1}, 32), filepath.Join(t.TempDir(), "key")
	ok(t, os.WriteFile(keyFile, key, 0o600))
	s, url, withKey := startService(t, key), bucketURL(endpoint, "orders"), "--key-file="+keyFile
	storage := storageAt(t, url)
	command(t, exitOther, "verify", url)
	s.write(t)
	command(t, exitOther, "save", s.dir, url)
	first, _, _ := strings.Cut(command(t, 0, "save", s.dir, url, withKey), "\t")
	s.follow(t, backup.Repo{Storage: storage}, url, withKey)
	s.checkRestore(t, 3, url, withKey)
	s.checkRestore(t, 1, url, withKey, "--at", first)
	command(t, 0, withKey, "save", s.dir, url)
	if left := command(t, 0, "prune", url, "--before", "now"); strings.Count(left, "\n") != 1 || left != command(t, 0, "verify", url, withKey) {
		t.Fatalf("Prune left %s", left)
	}
	s.checkRestore(t, 3, url, withKey)
	lost := names(t, storage, "file_")[0]
	ok(t, storage.Delete(t.Context(), lost))
	if said := command(t, exitCorrupt, "restore", t.TempDir(), url, withKey); !strings.Contains(said, lost) {
		t.Fatalf("%q does not name %s", said, lost)
	}
}

func TestFakeS3(t *testing.T) {
	server := startFake(t)
	testStorage(t, server.endpoint, 10)
	testCommands(t, server.endpoint)
	if server.laterPages.Load() == 0 {
		t.Error("no listing was paged")
	}
}

func TestSeaweedFS(t *testing.T) {
	endpoint := startSeaweed(t)
	testStorage(t, endpoint, 1010) // more than a page
	testCommands(t, endpoint)
}

func TestFailingServerIsNeverTakenForDamageOrAnOlderStore(t *testing.T) {
	server, s := startFake(t), startService(t, nil)
	url := bucketURL(server.endpoint, "orders")
	for range 4 {
		s.write(t)
		command(t, 0, "save", s.dir, url)
	}
	for name, f := range map[string]fault{
		"a later page fails": func(w http.ResponseWriter, r *http.Request) bool {
			if !r.URL.Query().Has("continuation-token") {
				return false
			}
			w.WriteHeader(http.StatusInternalServerError)
			return true
		},
		"a body breaks off": func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, "file_") {
				return false
			}
			w.Header().Set("Content-Length", "1000")
			_, _ = io.WriteString(w, "sift")
			return true
		},
		"access is denied": func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(http.StatusForbidden)
			return true
		},
	} {
		t.Log(name)
		server.inject(f)
		command(t, exitOther, "restore", t.TempDir(), url)
		command(t, exitOther, "verify", url)
	}
}

func TestFollowOutlastsErrorsAndSlowReplies(t *testing.T) {
	server, s := startFake(t), startService(t, nil)
	url := bucketURL(server.endpoint, "orders")
	var puts atomic.Int64
	server.inject(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPut {
			return false
		}
		if n := puts.Add(1); n == 1 || n == 3 || n == 8 || n == 9 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return true
		}
		time.Sleep(30 * time.Millisecond)
		return false
	})
	s.follow(t, backup.Repo{Storage: storageAt(t, url)}, url)
	s.checkRestore(t, 2, url)
	command(t, 0, "verify", url)

	// A reply that never comes does not outlast the caller.
	ctx, stop := context.WithCancel(t.Context())
	server.inject(func(_ http.ResponseWriter, r *http.Request) bool {
		stop()
		<-r.Context().Done()
		return true
	})
	if code := run(ctx, []string{"save", s.dir, url}, io.Discard, io.Discard); code != exitOther {
		t.Errorf("an interrupted save gave %d", code)
	}
}

func TestMistakes(t *testing.T) {
	url := bucketURL(startFake(t).endpoint, "orders")
	for _, args := range [][]string{{}, {"save", url}, {"prune", url}, {"list", url, "--at", "1h"}, {"restore", "dir", url, "--at", "soon"}, {"list", url, "--key-file", "missing"}} {
		command(t, exitUsage, args...)
	}
	command(t, exitOther, "save", filepath.Join(t.TempDir(), "missing"), url)
	for _, url := range []string{t.TempDir(), "file://" + t.TempDir(), strings.Replace(url, "//", "//me:hunter2@", 1), "unknown://bucket"} {
		if said := command(t, exitOther, "list", url); strings.Contains(said, "hunter2") {
			t.Errorf("the password is in %q", said)
		}
	}
}
