package siftraft

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
)

func TestCommitIndexIsStoredOnlyWithEntries(t *testing.T) {
	dir := t.TempDir()
	store := openLogStore(t, dir)
	checkStored := func(want uint64) {
		t.Helper()
		check(t, store.Close())
		store = openLogStore(t, dir)
		if got, err := store.GetCommitIndex(); got != want || err != nil {
			t.Fatalf("the commit index is %d, %v; want %d", got, err, want)
		}
	}
	check(t, store.StoreLogs([]*raft.Log{{Index: 1}, {Index: 2}}))
	check(t, errors.Join(store.StageCommitIndex(1), store.SetUint64([]byte("term"), 1)))
	checkStored(0)
	check(t, errors.Join(store.StageCommitIndex(2), store.StoreLog(&raft.Log{Index: 3})))
	checkStored(2)
	// A restarted leader stages 0 until it has committed an entry of its own.
	check(t, errors.Join(store.StageCommitIndex(0), store.StoreLog(&raft.Log{Index: 4})))
	checkStored(2)
	check(t, errors.Join(store.StageCommitIndex(9), store.StoreLog(&raft.Log{Index: 5}), store.StoreLog(&raft.Log{Index: 6})))
	checkStored(5)
	checkSpan(t, store, indexSpan{1, 6})
	check(t, store.DeleteRange(1, 6))
	checkStored(0)
}

func TestRestoreCommittedLogsReplaysWithoutALeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logs := openLogStore(t, t.TempDir())
		start := func(fsm *FSM) (*raft.Raft, raft.Server) {
			config := raft.DefaultConfig()
			config.LocalID, config.LogOutput, config.RestoreCommittedLogs = "a", io.Discard, true
			address, transport := raft.NewInmemTransport("a")
			node, err := raft.NewRaft(config, fsm, logs, logs, fsm.snapshots, transport)
			check(t, err)
			return node, raft.Server{ID: "a", Address: address}
		}
		node, self := start(blankFSM(t))
		check(t, node.BootstrapCluster(raft.Configuration{Servers: []raft.Server{self}}).Error())
		<-node.LeaderCh()
		var last raft.ApplyFuture
		for word := range strings.SplitSeq("a b a", " ") {
			last = node.Apply([]byte(word), 0)
			check(t, last.Error())
		}
		check(t, errors.Join(node.Barrier(0).Error(), node.Shutdown().Error()))

		fsm := blankFSM(t)
		node, _ = start(fsm)
		defer func() { check(t, node.Shutdown().Error()) }()
		synctest.Wait() // No time passes, so there is no election.
		checkState(t, fsm, last.Index(), map[string]int{"a": 2, "b": 1})
	})
}

// withSnapshotFiles returns a blank FSM, and a function that damages its newest snapshot.
func withSnapshotFiles(t *testing.T) (fsm *FSM, damageNewest func()) {
	t.Helper()
	dir := t.TempDir()
	snapshots, err := raft.NewFileSnapshotStore(dir, 2, io.Discard)
	check(t, err)
	return openFSM(t, t.TempDir(), snapshots, tally), func() {
		all, err := snapshots.List()
		check(t, err)
		check(t, os.Truncate(filepath.Join(dir, "snapshots", all[0].ID, "state.bin"), 10))
	}
}

func persistOwn(t *testing.T, fsm *FSM, index uint64) []byte {
	t.Helper()
	snapshot, err := fsm.Snapshot()
	check(t, err)
	return persist(t, snapshot, fsm.snapshots, index)
}

func TestDamagedSnapshotStopsOnlyAStateThatNeedsIt(t *testing.T) {
	// Each newest snapshot has its last command at 2, and ends on a barrier at 3.
	for name, c := range map[string]struct {
		history func(*testing.T, *FSM)
		sound   bool
	}{
		"taken": {func(t *testing.T, fsm *FSM) {
			feed(fsm, 1, "a b")
			persistOwn(t, fsm, 3)
		}, true},
		"installed": {func(t *testing.T, fsm *FSM) {
			check(t, restore(fsm, persist(t, snapshotOf(t, 1, "a b"), fsm.snapshots, 3)))
		}, true},
		"installed by an open": {func(t *testing.T, fsm *FSM) {
			persist(t, snapshotOf(t, 1, "a b"), fsm.snapshots, 3)
			check(t, fsm.Close())
			check(t, openFSM(t, fsm.generations.dir, fsm.snapshots, tally).Close())
		}, true},
		"received but not installed": {func(t *testing.T, fsm *FSM) {
			feed(fsm, 1, "a")
			persistOwn(t, fsm, 1)
			persist(t, snapshotOf(t, 1, "a b"), fsm.snapshots, 3)
		}, false},
		"an older one installed since": {func(t *testing.T, fsm *FSM) {
			feed(fsm, 1, "a")
			older := persistOwn(t, fsm, 1)
			feed(fsm, 2, "b")
			persistOwn(t, fsm, 3)
			check(t, restore(fsm, older))
		}, false},
		"state removed": {func(t *testing.T, fsm *FSM) {
			feed(fsm, 1, "a b")
			persistOwn(t, fsm, 3)
			check(t, errors.Join(fsm.Close(), os.RemoveAll(fsm.generations.path(0))))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			fsm, damageNewest := withSnapshotFiles(t)
			c.history(t, fsm)
			_ = fsm.Close() // Some histories have closed it.
			damageNewest()
			fsm, err := OpenFSM(fsm.generations.dir, smallStore, fsm.snapshots, tally)
			if !c.sound {
				if err == nil || !strings.Contains(err.Error(), "needs snapshot") {
					t.Fatalf("OpenFSM gave %v", err)
				}
				return
			}
			check(t, err)
			defer fsm.Close()
			feed(fsm, 4, "a")
			checkState(t, fsm, 4, map[string]int{"a": 2, "b": 1})
		})
	}
}

func TestSnapshotMakesItsCommandsDurable(t *testing.T) {
	fsm, err := OpenFSM(t.TempDir(), sift.Options{}, raft.NewInmemSnapshotStore(), tally)
	check(t, err)
	defer fsm.Close()
	feed(fsm, 1, "a")
	before := fsm.Stats().Writes.Syncs
	if persistOwn(t, fsm, 1); fsm.Stats().Writes.Syncs == before {
		t.Fatal("the state was not synced")
	}
}
