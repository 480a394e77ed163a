// Example is one node of a replicated key-value store. It answers GET, PUT and DELETE
// of /KEY over HTTP, and redirects to the leader. With no flags it is a cluster of one;
// docs/adapters.md shows how to start three.
//
// Neither port authenticates its callers.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
	siftraft "github.com/siftkv/sift/adapters/raft"
)

const timeout = 10 * time.Second

func main() {
	dir := flag.String("dir", "node", "this node's `directory`")
	self := flag.String("http", "127.0.0.1:8001", "this node's HTTP `address`")
	peers := flag.String("peers", "127.0.0.1:8001=127.0.0.1:7001", "every node, as a comma-separated `list` of HTTP=RAFT addresses")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *dir, *self, *peers); err != nil {
		log.Fatal(err)
	}
}

// parsePeers uses HTTP addresses as raft's IDs, so that a follower can redirect.
func parsePeers(list string) ([]raft.Server, error) {
	var servers []raft.Server
	for peer := range strings.SplitSeq(list, ",") {
		id, address, ok := strings.Cut(peer, "=")
		if !ok {
			return nil, fmt.Errorf("peer %q is not HTTP=RAFT", peer)
		}
		servers = append(servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(address)})
	}
	return servers, nil
}

func run(ctx context.Context, dir, self, peers string) error {
	servers, err := parsePeers(peers)
	if err != nil {
		return err
	}
	me := slices.IndexFunc(servers, func(s raft.Server) bool { return string(s.ID) == self })
	if me < 0 {
		return fmt.Errorf("%q is not among the peers", self)
	}

	// Raft's snapshot files are readable by everyone who can reach them.
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	logs, err := siftraft.OpenLogStore(filepath.Join(dir, "log"), sift.Options{})
	if err != nil {
		return err
	}
	defer logs.Close()
	snapshots, err := raft.NewFileSnapshotStore(dir, 2, os.Stderr)
	if err != nil {
		return err
	}
	state, err := siftraft.OpenFSM(filepath.Join(dir, "fsm"), sift.Options{}, snapshots, applyCommand)
	if err != nil {
		return err
	}
	defer state.Close()
	transport, err := raft.NewTCPTransport(string(servers[me].Address), nil, 3, timeout, os.Stderr)
	if err != nil {
		return err
	}
	defer transport.Close()

	config := raft.DefaultConfig()
	config.LocalID = servers[me].ID
	config.LogLevel = "WARN"
	config.NoSnapshotRestoreOnStart = true
	node, err := raft.NewRaft(config, state, logs, logs, snapshots, transport)
	if err != nil {
		return err
	}
	defer func() { _ = node.Shutdown().Error() }() // waits, and never fails
	err = node.BootstrapCluster(raft.Configuration{Servers: servers}).Error()
	if err != nil && !errors.Is(err, raft.ErrCantBootstrap) { // which a restart gives
		return err
	}

	server := &http.Server{Addr: self, Handler: newHandler(node, state), ReadTimeout: timeout}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
