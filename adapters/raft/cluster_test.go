package siftraft

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// patience only bounds a test that has already failed.
const patience = time.Minute

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

type node struct {
	*raft.Raft
	server raft.Server
	dir    string
	logs   *LogStore
	fsm    *FSM
}

// cluster is a set of nodes on loopback, and a record of the writes they acknowledged.
type cluster struct {
	t *testing.T

	mu    sync.Mutex
	nodes []*node
	acked []string
}

func (c *cluster) start(id raft.ServerID, dir string) *node {
	t := c.t
	snapshots, err := raft.NewFileSnapshotStore(dir, 1, io.Discard)
	check(t, err)
	transport, err := raft.NewTCPTransport("127.0.0.1:0", nil, 2, time.Second, io.Discard)
	check(t, err)
	n := &node{
		server: raft.Server{ID: id, Address: transport.LocalAddr()},
		dir:    dir,
		logs:   openLogStore(t, filepath.Join(dir, "log")),
		fsm:    openFSM(t, filepath.Join(dir, "fsm"), snapshots, tally),
	}
	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput = id, io.Discard
	config.HeartbeatTimeout, config.ElectionTimeout = 200*time.Millisecond, 200*time.Millisecond
	config.LeaderLeaseTimeout, config.CommitTimeout = 200*time.Millisecond, 5*time.Millisecond
	config.TrailingLogs = 10
	config.NoSnapshotRestoreOnStart = true
	n.Raft, err = raft.NewRaft(config, n.fsm, n.logs, n.logs, snapshots, transport)
	check(t, err)
	t.Cleanup(func() { c.stop(n) })

	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = append(c.nodes, n)
	return n
}

func (c *cluster) stop(n *node) {
	check(c.t, n.Shutdown().Error())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = slices.DeleteFunc(c.nodes, func(other *node) bool { return other == n })
}

func (c *cluster) running() []*node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

func (c *cluster) acknowledged() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.acked)
}

// onLeader repeats a request until some node accepts it, and returns that node.
func (c *cluster) onLeader(what string, request func(*node) raft.Future) (leader *node) {
	c.t.Helper()
	await(c.t, what, func() bool {
		return slices.ContainsFunc(c.running(), func(n *node) bool {
			leader = n
			return request(n).Error() == nil
		})
	})
	return leader
}

func (c *cluster) barrier() (leader *node) {
	c.t.Helper()
	return c.onLeader("a leader", func(n *node) raft.Future { return n.Barrier(0) })
}

func (c *cluster) join(n *node) {
	c.t.Helper()
	c.onLeader("a node to join", func(leader *node) raft.Future { return leader.AddVoter(n.server.ID, n.server.Address, 0, 0) })
}

// write offers each key once, so every key's tally must be at most one.
func (c *cluster) write(ctx context.Context, writer int) {
	for sequence := 0; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		for _, n := range c.running() {
			if n.State() != raft.Leader {
				continue
			}
			sequence++
			key := fmt.Sprintf("%d/%06d", writer, sequence)
			if future := n.Apply([]byte(key), 0); future.Error() == nil {
				if future.Response() != 1 {
					c.t.Errorf("%s: got response %v, want 1", key, future.Response())
				}
				c.mu.Lock()
				c.acked = append(c.acked, key)
				c.mu.Unlock()
			}
		}
	}
}

func (c *cluster) awaitMoreWrites() {
	c.t.Helper()
	goal := len(c.acknowledged()) + 300
	await(c.t, "writes", func() bool { return len(c.acknowledged()) >= goal })
}

func TestClusterLosesNoAcknowledgedWrite(t *testing.T) {
	c := &cluster{t: t}
	var founders raft.Configuration
	for _, id := range []raft.ServerID{"a", "b", "c"} {
		founders.Servers = append(founders.Servers, c.start(id, t.TempDir()).server)
	}
	check(t, c.running()[0].BootstrapCluster(founders).Error())

	ctx, stopWriters := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stopWriters()
	for writer := range 4 {
		writers.Go(func() { c.write(ctx, writer) })
	}
	c.awaitMoreWrites()

	// The leader is lost amid writes.
	lost := c.barrier()
	c.stop(lost)
	c.awaitMoreWrites()

	// The survivors cut their logs, so a blank node can only start from a snapshot.
	for _, n := range c.running() {
		check(t, n.Snapshot().Error())
		if first, err := n.logs.FirstIndex(); err != nil || first < 100 {
			t.Fatalf("%s: the log starts at %d, %v", n.server.ID, first, err)
		}
	}
	blank := c.start("d", t.TempDir())
	c.join(blank)
	c.awaitMoreWrites()

	// The old leader comes back, perhaps with entries that were never committed.
	check(t, lost.fsm.Close())
	check(t, lost.logs.Close())
	c.join(c.start(lost.server.ID, lost.dir))
	c.awaitMoreWrites()
	stopWriters()
	writers.Wait()

	leader := c.barrier()
	want := tallies(t, leader.fsm)
	for _, key := range c.acknowledged() {
		if want[key] != 1 {
			t.Fatalf("acknowledged write %s was applied %d times", key, want[key])
		}
	}
	for _, n := range c.running() {
		await(t, "a follower", func() bool { return n.fsm.AppliedIndex() == leader.fsm.AppliedIndex() })
		if !maps.Equal(tallies(t, n.fsm), want) {
			t.Errorf("%s differs from the leader", n.server.ID)
		}
	}
	c.stop(blank)
	if blank.fsm.generations.current == 0 {
		t.Error("the blank node restored no snapshot")
	}
}
