package siftraft_test

import (
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
	siftraft "github.com/siftkv/sift/adapters/raft"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A cluster of one node, whose only command replaces a greeting.
func Example() {
	dir := must(os.MkdirTemp("", "node"))
	defer os.RemoveAll(dir)

	logs := must(siftraft.OpenLogStore(filepath.Join(dir, "log"), sift.Options{}))
	defer logs.Close()
	snapshots := must(raft.NewFileSnapshotStore(dir, 2, io.Discard))
	fsm := must(siftraft.OpenFSM(filepath.Join(dir, "fsm"), sift.Options{}, snapshots,
		func(txn *sift.Txn, entry *raft.Log) (any, error) {
			return nil, txn.Put([]byte("greeting"), entry.Data)
		}))
	defer fsm.Close()

	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput = "solo", io.Discard
	config.NoSnapshotRestoreOnStart = true
	address, transport := raft.NewInmemTransport("")
	node := must(raft.NewRaft(config, fsm, logs, logs, snapshots, transport))
	defer func() { _ = node.Shutdown().Error() }()
	node.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: "solo", Address: address}}})
	<-node.LeaderCh()

	if err := node.Apply([]byte("hello"), time.Second).Error(); err != nil {
		log.Fatal(err)
	}
	err := fsm.View(func(view *sift.Snapshot) error {
		greeting, err := view.Get([]byte("greeting"))
		fmt.Printf("%s\n", greeting)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: hello
}
