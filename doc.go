// Package sift is an embedded, ordered key-value store.
//
// Writes go through a write-ahead log into a B-tree memtable, which is flushed to
// immutable tables. Each table carries a Bloom filter, so a read skips the tables
// that cannot hold its key. Merges run in the background and need no tuning.
//
//	db, err := sift.Open("data", sift.Options{})
//	if err != nil {
//		return err
//	}
//	defer db.Close()
//	if err := db.Put([]byte("greeting"), []byte("hello")); err != nil {
//		return err
//	}
//	value, err := db.Get([]byte("greeting"))
//
// With the zero [Options], a write that returned nil survives a power cut, and damaged
// files give [ErrCorrupt] and never a wrong answer. Keys sort as by [bytes.Compare].
// Every call copies what it is given.
//
// A [DB], a [Snapshot] and a [Txn] have the same read methods, which [Reader] lists, and
// so has a [Bucket], a named part of any of them. A [Batch] groups writes
// atomically, and [DB.Update] runs a serializable transaction. DB and Snapshot are safe
// for concurrent use; a Batch, Txn or [Cursor] belongs to one goroutine.
//
// Package [github.com/siftkv/sift/backup] keeps backups that restore to any moment.
package sift
