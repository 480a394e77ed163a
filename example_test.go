package sift_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/siftkv/sift"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// scratchDir returns a new directory, and a function that removes it.
func scratchDir() (string, func()) {
	dir, err := os.MkdirTemp("", "sift-example-")
	check(err)
	return dir, func() { os.RemoveAll(dir) }
}

// fruitStore returns a store in memory that holds three fruits and a vegetable.
func fruitStore() *sift.DB {
	db, err := sift.Open("", sift.Options{InMemory: true})
	check(err)
	check(db.Put([]byte("fruit/apple"), []byte("red")))
	check(db.Put([]byte("fruit/lemon"), []byte("yellow")))
	check(db.Put([]byte("fruit/plum"), []byte("purple")))
	check(db.Put([]byte("veg/leek"), []byte("green")))
	return db
}

func printKeys(db *sift.DB) {
	var keys []string
	for e, err := range db.Scan(sift.Range{}) {
		check(err)
		keys = append(keys, string(e.Key))
	}
	fmt.Println(keys)
}

func Example() {
	dir, remove := scratchDir()
	defer remove()

	db, err := sift.Open(dir, sift.Options{})
	check(err)
	defer db.Close()

	check(db.Put([]byte("greeting"), []byte("hello")))
	value, err := db.Get([]byte("greeting"))
	check(err)
	fmt.Printf("%s\n", value)

	check(db.Delete([]byte("greeting")))
	_, err = db.Get([]byte("greeting"))
	fmt.Println(errors.Is(err, sift.ErrNotFound))
	// Output:
	// hello
	// true
}

func ExampleOpen_inMemory() {
	db, err := sift.Open("", sift.Options{InMemory: true})
	check(err)
	defer db.Close()

	check(db.Put([]byte("key"), nil))
	fmt.Println(db.Has([]byte("key")))
	// Output: true <nil>
}

func ExampleOptions() {
	dir, remove := scratchDir()
	defer remove()

	db, err := sift.Open(dir, sift.Options{
		MemoryBytes: 32 << 20,
		Compaction:  sift.Leveled,
		Filter:      sift.FilterOptions{Kind: sift.Ribbon, PrefixBytes: 6},
	})
	check(err)
	check(db.Close())

	db, err = sift.Open(dir, sift.Options{MustExist: true})
	check(err)
	defer db.Close()
	remembered := db.Stats().Options
	fmt.Println(remembered.Compaction, remembered.Filter.Kind, remembered.Filter.PrefixBytes)
	// Output: leveled ribbon 6
}

func ExampleDB_AppendValue() {
	db := fruitStore()
	defer db.Close()

	var buffer []byte
	for _, key := range []string{"fruit/lemon", "fruit/apple"} {
		var err error
		buffer, err = db.AppendValue(buffer[:0], []byte(key))
		check(err)
		fmt.Printf("%s\n", buffer)
	}
	// Output:
	// yellow
	// red
}

func ExampleDB_GetMany() {
	db := fruitStore()
	defer db.Close()

	values, err := db.GetMany([][]byte{[]byte("veg/leek"), []byte("veg/kale")})
	check(err)
	fmt.Printf("%s, absent: %t\n", values[0], values[1] == nil)
	// Output: green, absent: true
}

func ExampleDB_Scan() {
	db := fruitStore()
	defer db.Close()

	for e, err := range db.Scan(sift.Prefix([]byte("fruit/"))) {
		check(err)
		fmt.Printf("%s is %s\n", e.Key, e.Value)
	}
	// Output:
	// fruit/apple is red
	// fruit/lemon is yellow
	// fruit/plum is purple
}

func ExampleDB_ScanBackward() {
	db := fruitStore()
	defer db.Close()

	for e, err := range db.ScanBackward(sift.Range{End: []byte("fruit/plum")}) {
		check(err)
		fmt.Printf("%s\n", e.Key)
	}
	// Output:
	// fruit/lemon
	// fruit/apple
}

func ExampleDB_NewCursor() {
	db := fruitStore()
	defer db.Close()

	cursor, err := db.NewCursor(sift.Range{})
	check(err)
	for ok := cursor.Seek([]byte("fruit/m")); ok; ok = cursor.Next() {
		fmt.Printf("%s is %s\n", cursor.Key(), cursor.Value())
	}
	check(cursor.Close()) // reports an error that ended the loop
	// Output:
	// fruit/plum is purple
	// veg/leek is green
}

func ExampleDB_NewSnapshot() {
	db := fruitStore()
	defer db.Close()

	snapshot, err := db.NewSnapshot()
	check(err)
	defer snapshot.Close()

	check(db.Put([]byte("fruit/apple"), []byte("green")))
	value, err := snapshot.Get([]byte("fruit/apple"))
	check(err)
	fmt.Printf("%s\n", value)
	// Output: red
}

func ExampleDB_Apply() {
	db := fruitStore()
	defer db.Close()

	var batch sift.Batch
	batch.Delete([]byte("fruit/plum"))
	batch.Put([]byte("fruit/prune"), []byte("black"))
	check(db.Apply(&batch))
	printKeys(db)
	// Output: [fruit/apple fruit/lemon fruit/prune veg/leek]
}

func ExampleDB_Sync() {
	db := fruitStore()
	defer db.Close()

	batch := sift.Batch{NoSync: true}
	for i := range 10_000 {
		batch.Put(fmt.Appendf(nil, "row/%05d", i), []byte("value"))
		if batch.Len() == 1000 {
			check(db.Apply(&batch))
			batch.Reset()
		}
	}
	check(db.Apply(&batch))
	check(db.Sync()) // now all of it survives a power cut
	fmt.Println(db.Has([]byte("row/09999")))
	// Output: true <nil>
}

func ExampleDB_DeleteRange() {
	db := fruitStore()
	defer db.Close()

	check(db.DeleteRange(sift.Prefix([]byte("fruit/"))))
	printKeys(db)
	check(db.DeleteAll())
	printKeys(db)
	// Output:
	// [veg/leek]
	// []
}

func ExampleDB_PutTTL() {
	db := fruitStore()
	defer db.Close()

	check(db.PutTTL([]byte("login"), []byte("token"), time.Hour))
	e, err := db.GetEntry([]byte("login"))
	check(err)
	fmt.Println(time.Until(e.Expires).Round(time.Hour))

	e.Expires = time.Now().Add(-time.Second) // a time in the past deletes the key
	check(db.PutEntry(e))
	fmt.Println(db.Has(e.Key))
	// Output:
	// 1h0m0s
	// false <nil>
}

func ExampleDB_Update() {
	db := fruitStore()
	defer db.Close()

	key := []byte("visits")
	visit := func(txn *sift.Txn) error {
		visits := 0
		value, err := txn.Get(key)
		if err == nil {
			visits, err = strconv.Atoi(string(value))
		}
		if err != nil && !errors.Is(err, sift.ErrNotFound) {
			return err
		}
		return txn.Put(key, []byte(strconv.Itoa(visits+1)))
	}
	var visitors sync.WaitGroup
	for range 50 {
		visitors.Go(func() { check(db.Update(context.Background(), visit)) })
	}
	visitors.Wait()

	value, err := db.Get(key)
	check(err)
	fmt.Printf("%s\n", value)
	// Output: 50
}

func ExampleDB_Checkpoint() {
	db := fruitStore()
	defer db.Close()
	dir, remove := scratchDir()
	defer remove()

	checkpointDir := filepath.Join(dir, "checkpoint")
	check(db.Checkpoint(context.Background(), checkpointDir))

	checkpoint, err := sift.Open(checkpointDir, sift.Options{ReadOnly: true})
	check(err)
	defer checkpoint.Close()
	check(checkpoint.Verify(context.Background()))
	printKeys(checkpoint)
	// Output: [fruit/apple fruit/lemon fruit/plum veg/leek]
}

func ExampleRestore() {
	db := fruitStore()
	defer db.Close()
	dir, remove := scratchDir()
	defer remove()

	snapshot, err := db.NewSnapshot()
	check(err)
	defer snapshot.Close()
	var stream bytes.Buffer // or a file, or a connection
	_, err = snapshot.WriteTo(&stream)
	check(err)

	replicaDir := filepath.Join(dir, "replica")
	check(sift.Restore(context.Background(), replicaDir, &stream))
	replica, err := sift.Open(replicaDir, sift.Options{})
	check(err)
	defer replica.Close()
	printKeys(replica)
	// Output: [fruit/apple fruit/lemon fruit/plum veg/leek]
}

func ExampleRepair() {
	db := fruitStore()
	defer db.Close()
	dir, remove := scratchDir()
	defer remove()
	damagedDir, repairedDir := filepath.Join(dir, "damaged"), filepath.Join(dir, "repaired")
	check(db.Checkpoint(context.Background(), damagedDir))
	manifests, err := filepath.Glob(filepath.Join(damagedDir, "*.manifest"))
	check(err)
	check(os.WriteFile(manifests[0], bytes.Repeat([]byte("junk"), 100), 0o600))

	if _, err := sift.Open(damagedDir, sift.Options{}); errors.Is(err, sift.ErrCorrupt) {
		report, err := sift.Repair(context.Background(), damagedDir, repairedDir)
		check(err)
		for _, r := range report.Suspect {
			log.Printf("keys from %q to %q may be missing or stale", r.Start, r.End)
		}
	}
	repaired, err := sift.Open(repairedDir, sift.Options{MustExist: true})
	check(err)
	defer repaired.Close()
	printKeys(repaired)
	// Output: [fruit/apple fruit/lemon fruit/plum veg/leek]
}

func ExampleDB_Compact() {
	db := fruitStore()
	defer db.Close()

	check(db.Flush())
	check(db.Delete([]byte("veg/leek")))
	check(db.Compact(context.Background(), sift.Range{}))
	check(db.WaitIdle(context.Background()))
	runs := db.Stats().Runs
	fmt.Println(len(runs), "run of", runs[0].Keys, "keys")
	// Output: 1 run of 3 keys
}

func ExampleDB_Explain() {
	db := fruitStore()
	defer db.Close()

	check(db.Flush())
	trace, err := db.Explain([]byte("fruit/mango"))
	check(err)
	for _, step := range trace.Steps {
		if step.File != "" {
			fmt.Printf("run %d: filter %v, %d blocks read\n", step.Run, step.Filter, step.BlocksRead)
		}
	}
	// Output: run 0: filter absent, 0 blocks read
}

func ExampleDB_Stats() {
	db := fruitStore()
	defer db.Close()

	check(db.Flush())
	_, err := db.GetMany([][]byte{[]byte("fruit/lemon"), []byte("fruit/mango")})
	check(err)
	stats := db.Stats()
	fmt.Println("gets:", stats.Reads.Gets, "spared by a filter:", stats.Filter.Negatives)
	fmt.Println("health:", db.Err())
	// Output:
	// gets: 2 spared by a filter: 1
	// health: <nil>
}
