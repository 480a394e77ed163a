package main

import (
	"context"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift"
)

// serve opens a simulated session's store as another process would.
func serve(t *testing.T, s *session) (put func(key string)) {
	options := s.store.options
	options.HistoryBytes = 1 << 20
	db, err := sift.Open(simulatedDir, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return func(key string) {
		if err := db.Put([]byte(key), nil); err != nil {
			t.Error(err)
		}
	}
}

func TestAScriptSeesAWritersLatestAfterEachPauseWithoutReopening(t *testing.T) {
	in, commands, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	var s *session
	var put func(string)
	var shown string
	opened := map[*sift.DB]bool{}
	s, _ = simulate(t, writerFunc(func(p []byte) {
		opened[s.store.db] = true
		if shown += string(p); len(shown) >= len("0\n1\n2\n") {
			commands.Close()
			return
		}
		put(shown)
		_, _ = commands.WriteString("count\n")
	}))
	put = serve(t, s)
	_, _ = commands.WriteString("count\n")
	if err := s.script(t.Context(), in); err != nil || shown != "0\n1\n2\n" || len(opened) != 1 {
		t.Errorf("the script showed %q from %d opens: %v", shown, len(opened), err)
	}
}

func TestWatchStartsAtThePresentAndEndsCleanlyWhenInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		var shown string
		s, _ := simulate(t, writerFunc(func(p []byte) { shown += string(p); interrupt() }))
		put := serve(t, s)
		put("before")
		go func() {
			synctest.Wait()
			put("after")
		}()
		if err := s.executeLine(ctx, "watch"); err != nil || !strings.Contains(shown, "\tput\tafter\t") || strings.Contains(shown, "before") {
			t.Errorf("watch showed %q: %v", shown, err)
		}
	})
}
