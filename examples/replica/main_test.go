package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siftkv/sift"
)

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAReplicaThatIsFarBehindNeedsASnapshot(t *testing.T) {
	var out strings.Builder
	ok(t, run(&out))
	if want := `  100 writes behind:   100 keys, snapshots so far: 0
  200 writes behind:   300 keys, snapshots so far: 0
20000 writes behind: 20300 keys, snapshots so far: 1
  300 writes behind: 20600 keys, snapshots so far: 1
`; out.String() != want {
		t.Errorf("got\n%s", &out)
	}
}

func open(t *testing.T, dir string, opts sift.Options) *sift.DB {
	db, err := sift.Open(dir, opts)
	ok(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// wantSame catches up through a new server, whose first snapshot is cut short.
func wantSame(t *testing.T, primary, local *sift.DB, snapshots int) {
	t.Helper()
	var cut atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/snapshot" && !cut.Swap(true) {
			fmt.Fprintln(w, `{"Ops":[{"Kind":1,"Key":"c3RyYXk="}]}`)
			return
		}
		newPrimary(primary).ServeHTTP(w, r)
	}))
	defer server.Close()
	r := &replica{db: local, primary: server.URL}
	reached, err := catchUp(r, primary)
	got, gotErr := r.entries()
	want, wantErr := entries(primary)
	if ok(t, err, gotErr, wantErr); !reflect.DeepEqual(got, want) || reached.Snapshots != snapshots {
		t.Fatalf("after %d snapshots the replica has %q; want %d and %q", reached.Snapshots, got, snapshots, want)
	}
}

func TestReplicaEqualsItsPrimaryThroughRestartsAndARestore(t *testing.T) {
	root, history := t.TempDir(), sift.Options{HistoryBytes: 1 << 20}
	primaryDir, localDir, copyDir := filepath.Join(root, "primary"), filepath.Join(root, "local"), filepath.Join(root, "copy")
	primary, local := open(t, primaryDir, history), open(t, localDir, sift.Options{})
	for _, key := range []string{"", "a", "b", "c", "state", "x", "\xff"} {
		ok(t, primary.Put([]byte(key), []byte(key)))
	}
	ok(t, primary.PutTTL([]byte("brief"), nil, time.Hour), primary.Checkpoint(t.Context(), copyDir))
	wantSame(t, primary, local, 0)

	ok(t, primary.Delete([]byte("a")), primary.DeleteRange(sift.Range{Start: []byte("c"), End: []byte("d")}))
	ok(t, primary.Close(), local.Close())
	primary, local = open(t, primaryDir, history), open(t, localDir, sift.Options{})
	ok(t, primary.DeleteFrom([]byte("x")))
	wantSame(t, primary, local, 0)

	// The copy is a past of the primary that goes another way, and soon has the same commit numbers.
	restored := open(t, copyDir, history)
	for i := range 5 {
		ok(t, restored.Put(fmt.Append(nil, "new", i), nil))
	}
	wantSame(t, restored, local, 1)
	ok(t, restored.DeleteAll(), restored.Put([]byte("last"), nil))
	wantSame(t, restored, local, 1)
}

func TestABadPositionIsRefused(t *testing.T) {
	response := httptest.NewRecorder()
	newPrimary(open(t, "", sift.Options{InMemory: true})).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/changes?after=soon", nil))
	if response.Code != http.StatusBadRequest {
		t.Errorf("got status %d", response.Code)
	}
}
