package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/peterh/liner"
)

func TestShellsSideBySideLoseNoHistory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	// The file is long, public, and lacks its last newline.
	if err := os.WriteFile(path, []byte(strings.Repeat("get old\n", 3*liner.HistoryLimit)+"get last"), 0o644); err != nil {
		t.Fatal(err)
	}
	want := []string{"get last"}
	var shells sync.WaitGroup
	for shell := range 4 {
		lines := []string{fmt.Sprint("get a", shell), fmt.Sprint("get b", shell), fmt.Sprint("get c", shell)}
		want = append(want, lines...)
		shells.Go(func() {
			for _, line := range lines {
				if err := appendHistory(path, line); err != nil {
					t.Error(err)
				}
			}
		})
	}
	shells.Wait()
	saved, err := readHistory(path)
	if err != nil {
		t.Fatal(err)
	}
	got := slices.DeleteFunc(saved, func(line string) bool { return line == "get old" })
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	info, err := os.Stat(path)
	if err != nil || info.Size() > 9*liner.HistoryLimit || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the file has %d bytes and mode %v: %v", info.Size(), info.Mode(), err)
	}
}
