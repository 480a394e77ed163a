package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// call repeats a request until the cluster has a leader to answer it.
func call(t *testing.T, method, url, body string) (status int, answer string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && !t.Failed(); time.Sleep(20 * time.Millisecond) {
		request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			continue
		}
		text, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err == nil && response.StatusCode != http.StatusServiceUnavailable {
			return response.StatusCode, string(text)
		}
	}
	t.Fatalf("%s %s: no answer", method, url)
	return 0, ""
}

func TestAnyNodeServesAnyRequest(t *testing.T) {
	var addresses, peers []string
	for range 3 {
		address := freeAddress(t)
		addresses, peers = append(addresses, address), append(peers, address+"="+freeAddress(t))
	}
	ctx, stop := context.WithCancel(t.Context())
	var nodes sync.WaitGroup
	defer nodes.Wait()
	defer stop()
	for _, address := range addresses {
		dir := t.TempDir()
		nodes.Go(func() {
			if err := run(ctx, dir, address, strings.Join(peers, ",")); err != nil {
				t.Error(err)
			}
		})
	}

	for i, step := range []struct {
		method, key, body string
		status            int
		answer            string
	}{
		{"PUT", "colour", "blue", http.StatusOK, ""},
		{"GET", "colour", "", http.StatusOK, "blue"},
		{"PUT", strings.Repeat("k", 1<<16), "", http.StatusBadRequest, ""},
		{"DELETE", "colour", "", http.StatusOK, ""},
		{"GET", "colour", "", http.StatusNotFound, ""},
	} {
		status, answer := call(t, step.method, "http://"+addresses[i%3]+"/"+step.key, step.body)
		if status != step.status || status == http.StatusOK && answer != step.answer {
			t.Fatalf("step %d: got %d %q, want %d %q", i, status, answer, step.status, step.answer)
		}
	}
}
