package siftraft

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
)

// persist files a snapshot under an index, as raft does, and returns its bytes.
func persist(t *testing.T, snapshot raft.FSMSnapshot, store raft.SnapshotStore, index uint64) []byte {
	t.Helper()
	defer snapshot.Release()
	sink, err := store.Create(raft.SnapshotVersionMax, index, 1, raft.Configuration{}, 1, nil)
	check(t, err)
	check(t, snapshot.Persist(sink))
	_, reader, err := store.Open(sink.ID())
	check(t, err)
	defer reader.Close()
	stream, err := io.ReadAll(reader)
	check(t, err)
	return stream
}

// snapshotOf returns the snapshot of another node, which applied words from an index on.
func snapshotOf(t *testing.T, index uint64, words string) raft.FSMSnapshot {
	t.Helper()
	source := blankFSM(t)
	feed(source, index, words)
	snapshot, err := source.Snapshot()
	check(t, err)
	feed(source, source.AppliedIndex()+1, "too-late")
	return snapshot
}

func restore(fsm *FSM, stream []byte) error {
	return fsm.Restore(io.NopCloser(bytes.NewReader(stream)))
}

func checkOneGeneration(t *testing.T, dir string) {
	t.Helper()
	if names, err := filepath.Glob(filepath.Join(dir, "*")); err != nil || len(names) != 2 {
		t.Fatalf("want only the pointer and one generation, got %v, %v", names, err)
	}
}

func TestEncryptedStateIsRestoredUnderItsKey(t *testing.T) {
	encryptedFSM := func() *FSM {
		opts := smallStore
		opts.Key = bytes.Repeat([]byte{7}, 32)
		fsm, err := OpenFSM(t.TempDir(), opts, raft.NewInmemSnapshotStore(), tally)
		check(t, err)
		clear(opts.Key) // as sift.Open allows
		t.Cleanup(func() { fsm.Close() })
		return fsm
	}
	leader, follower := encryptedFSM(), encryptedFSM()
	feed(leader, 1, "secret b secret")
	snapshot, err := leader.Snapshot()
	check(t, err)
	stream := persist(t, snapshot, follower.snapshots, 3)
	check(t, restore(follower, stream))
	checkState(t, follower, 3, map[string]int{"secret": 2, "b": 1})
	if bytes.Contains(stream, []byte("secret")) || !follower.Stats().Encryption.Enabled {
		t.Error("the snapshot or the restored state is not encrypted")
	}
}

func TestRestoreReplacesAllOrNothing(t *testing.T) {
	fsm := blankFSM(t)
	feed(fsm, 1, "old")
	stream := persist(t, snapshotOf(t, 1, "a b a"), fsm.snapshots, 3)

	flipped := slices.Clone(stream)
	flipped[len(flipped)/2] ^= 1
	for _, damaged := range [][]byte{nil, stream[:len(stream)/2], stream[:len(stream)-1], flipped} {
		if restore(fsm, damaged) == nil {
			t.Fatalf("a damaged stream of %d bytes was restored", len(damaged))
		}
		checkState(t, fsm, 1, map[string]int{"old": 1})
	}

	check(t, restore(fsm, stream))
	feed(fsm, 4, "b")
	checkState(t, fsm, 4, map[string]int{"a": 2, "b": 2})
	checkOneGeneration(t, fsm.generations.dir)
}

// Raft files a received snapshot before it restores it, and from then on never replays
// the commands within it.
func TestOpenFinishesAnInterruptedInstall(t *testing.T) {
	fsm := blankFSM(t)
	feed(fsm, 1, "a")
	persist(t, snapshotOf(t, 1, "a b a"), fsm.snapshots, 3)
	check(t, fsm.Close())

	fsm = openFSM(t, fsm.generations.dir, fsm.snapshots, tally)
	checkState(t, fsm, 3, map[string]int{"a": 2, "b": 1})
	feed(fsm, 4, "c")
	check(t, fsm.Close())

	// Now that the state is ahead of the snapshot, it stays.
	fsm = openFSM(t, fsm.generations.dir, fsm.snapshots, tally)
	checkState(t, fsm, 4, map[string]int{"a": 2, "b": 1, "c": 1})
}

func TestBackupFromAnotherClusterHidesNoCommand(t *testing.T) {
	fsm := blankFSM(t)
	check(t, restore(fsm, persist(t, snapshotOf(t, 1000, "a"), fsm.snapshots, 5)))
	check(t, fsm.Close())

	fsm = openFSM(t, fsm.generations.dir, fsm.snapshots, tally)
	feed(fsm, 6, "a")
	checkState(t, fsm, 6, map[string]int{"a": 2})
}

func TestRestoreAfterCloseChangesNothing(t *testing.T) {
	fsm := blankFSM(t)
	stream := persist(t, snapshotOf(t, 1, "a"), fsm.snapshots, 1)
	check(t, fsm.Close())
	checkResponse(t, restore(fsm, stream), sift.ErrClosed)
	checkOneGeneration(t, fsm.generations.dir)
}

func TestRestoreNeverTouchesAnotherNodesDirectory(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs a symbolic link, and to rename an open directory")
	}
	for _, byRename := range []bool{false, true} {
		top := t.TempDir()
		mine, theirs, link := filepath.Join(top, "mine"), filepath.Join(top, "theirs"), filepath.Join(top, "link")
		other := openFSM(t, theirs, raft.NewInmemSnapshotStore(), tally)
		check(t, restore(other, persist(t, snapshotOf(t, 1, "theirs"), other.snapshots, 1)))
		check(t, errors.Join(other.Close(), os.Mkdir(mine, 0o700), os.Symlink(mine, link)))

		fsm := openFSM(t, link, raft.NewInmemSnapshotStore(), tally)
		stream := persist(t, snapshotOf(t, 1, "mine"), fsm.snapshots, 1)
		if byRename {
			check(t, errors.Join(os.Rename(mine, mine+".old"), os.Rename(theirs, mine)))
			theirs = mine
		} else {
			check(t, errors.Join(os.Remove(link), os.Symlink(theirs, link)))
		}
		if err := restore(fsm, stream); (err != nil) != byRename {
			t.Errorf("byRename is %v, and Restore = %v", byRename, err)
		}
		checkState(t, openFSM(t, theirs, raft.NewInmemSnapshotStore(), tally), 1, map[string]int{"theirs": 1})
	}
}

func TestKillDuringRestoreLeavesOneWholeState(t *testing.T) {
	const childDirVariable = "SIFTRAFT_RESTORE_DIR"
	if dir := os.Getenv(childDirVariable); dir != "" {
		restoreUntilKilled(t, dir)
	}
	random, dir := rand.New(rand.NewPCG(3, 4)), t.TempDir()
	for range 15 {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
		child.Env = append(os.Environ(), childDirVariable+"="+dir, "TMPDIR="+t.TempDir())
		output, err := child.StdoutPipe()
		check(t, err)
		check(t, child.Start())
		line, _ := bufio.NewReader(output).ReadString('\n')
		time.Sleep(time.Duration(random.IntN(30_000)) * time.Microsecond)
		check(t, child.Process.Kill())
		if err := child.Wait(); line != "restored\n" || child.ProcessState.ExitCode() > 0 && runtime.GOOS != "windows" {
			t.Fatalf("the child printed %q and ended with %v", line, err)
		}

		fsm := openFSM(t, dir, raft.NewInmemSnapshotStore(), tally)
		if fsm.AppliedIndex() == 2 {
			checkState(t, fsm, 2, map[string]int{"a": 1, "b": 1})
		} else {
			checkState(t, fsm, 3, map[string]int{"b": 2, "c": 1})
		}
		checkOneGeneration(t, dir)
		check(t, fsm.Close())
	}
}

func restoreUntilKilled(t *testing.T, dir string) {
	streams := [][]byte{
		persist(t, snapshotOf(t, 1, "a b"), raft.NewInmemSnapshotStore(), 2),
		persist(t, snapshotOf(t, 1, "b b c"), raft.NewInmemSnapshotStore(), 3),
	}
	fsm := openFSM(t, dir, raft.NewInmemSnapshotStore(), tally)
	for i := 0; ; i++ {
		check(t, restore(fsm, streams[i%2]))
		fmt.Println("restored")
	}
}
