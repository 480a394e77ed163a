package siftraft

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
)

// tally adds a mark to the key that the command names, so a command applied twice shows.
func tally(txn *sift.Txn, entry *raft.Log) (any, error) {
	marks, err := txn.Get(entry.Data)
	if err != nil && !errors.Is(err, sift.ErrNotFound) {
		return nil, err
	}
	return len(marks) + 1, txn.Put(entry.Data, append(marks, '|'))
}

func openFSM(t *testing.T, dir string, snapshots raft.SnapshotStore, apply ApplyFunc) *FSM {
	t.Helper()
	fsm, err := OpenFSM(dir, smallStore, snapshots, apply)
	check(t, err)
	t.Cleanup(func() { fsm.Close() })
	return fsm
}

func blankFSM(t *testing.T) *FSM {
	t.Helper()
	return openFSM(t, t.TempDir(), raft.NewInmemSnapshotStore(), tally)
}

// feed applies a command for each word, from an index on, and returns the last response.
func feed(fsm *FSM, index uint64, words string) (response any) {
	for i, word := range strings.Split(words, " ") {
		response = fsm.Apply(&raft.Log{Index: index + uint64(i), Data: []byte(word)})
	}
	return response
}

func tallies(t *testing.T, fsm *FSM) map[string]int {
	t.Helper()
	counts := map[string]int{}
	check(t, fsm.View(func(view *sift.Snapshot) error {
		for entry, err := range view.Scan(sift.Range{Start: []byte{0}}) {
			if err != nil {
				return err
			}
			counts[string(entry.Key)] = len(entry.Value)
		}
		return nil
	}))
	return counts
}

func checkState(t *testing.T, fsm *FSM, applied uint64, want map[string]int) {
	t.Helper()
	if got := tallies(t, fsm); fsm.AppliedIndex() != applied || !maps.Equal(got, want) {
		t.Fatalf("got %v at index %d, want %v at %d", got, fsm.AppliedIndex(), want, applied)
	}
}

func TestReplayAfterKillAppliesEachCommandOnce(t *testing.T) {
	dir, image, snapshots := t.TempDir(), t.TempDir(), raft.NewInmemSnapshotStore()
	feed(openFSM(t, dir, snapshots, tally), 1, "a b a")
	check(t, os.CopyFS(image, os.DirFS(dir)))

	fsm := openFSM(t, image, snapshots, tally)
	feed(fsm, 1, "a b")
	if _, err := fsm.Snapshot(); !errors.Is(err, raft.ErrNothingNewToSnapshot) {
		t.Fatalf("a snapshot ahead of the replay: got %v", err)
	}
	if response := feed(fsm, 3, "a a"); response != 3 {
		t.Fatalf("got response %v, want 3", response)
	}
	checkState(t, fsm, 4, map[string]int{"a": 3, "b": 1})
}

// failing is tally, except that it returns cause after the writes for "bad".
func failing(cause error) ApplyFunc {
	return func(txn *sift.Txn, entry *raft.Log) (any, error) {
		response, err := tally(txn, entry)
		if string(entry.Data) == "bad" {
			return nil, cause
		}
		return response, err
	}
}

func checkResponse(t *testing.T, response any, want error) {
	t.Helper()
	if err, _ := response.(error); !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", response, want)
	}
}

func TestRejectedCommandIsUndoneAndCountsAsApplied(t *testing.T) {
	dir, snapshots := t.TempDir(), raft.NewInmemSnapshotStore()
	fsm := openFSM(t, dir, snapshots, failing(fmt.Errorf("%w: overdrawn", ErrRejected)))
	checkResponse(t, feed(fsm, 1, "a bad"), ErrRejected)
	checkResponse(t, feed(fsm, 3, ""), ErrRejected)
	checkResponse(t, feed(fsm, 4, strings.Repeat("k", sift.MaxKeyBytes+1)), sift.ErrInvalid)
	check(t, fsm.Close())
	checkState(t, openFSM(t, dir, snapshots, tally), 4, map[string]int{"a": 1})
}

func TestOtherErrorStopsUntilReopen(t *testing.T) {
	dir, snapshots, cause := t.TempDir(), raft.NewInmemSnapshotStore(), errors.New("disk on fire")
	fsm := openFSM(t, dir, snapshots, failing(cause))
	checkResponse(t, feed(fsm, 1, "a bad c"), cause)
	checkResponse(t, fsm.Err(), cause)
	checkResponse(t, fsm.View(func(*sift.Snapshot) error { return nil }), cause)
	_, err := fsm.Snapshot()
	checkResponse(t, err, cause)
	check(t, fsm.Close())

	fsm = openFSM(t, dir, snapshots, tally)
	feed(fsm, 1, "a bad c")
	checkState(t, fsm, 3, map[string]int{"a": 1, "bad": 1, "c": 1})
}

func TestOpenRefusesBadOptionsAndASecondOwner(t *testing.T) {
	dir, snapshots := t.TempDir(), raft.NewInmemSnapshotStore()
	openFSM(t, dir, snapshots, tally)
	_, err := OpenFSM(dir, sift.Options{}, snapshots, tally)
	checkResponse(t, err, sift.ErrLocked)
	_, err = OpenFSM(dir, sift.Options{InMemory: true}, snapshots, tally)
	checkResponse(t, err, sift.ErrInvalid)
}
