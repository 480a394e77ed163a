package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	pebble1 "github.com/cockroachdb/pebble"
	"github.com/cockroachdb/pebble/v2"
	"github.com/dgraph-io/badger/v4"
	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"go.etcd.io/bbolt"
)

// peer is an open store of another engine. Its calls panic if they fail, since a child process makes them too.
type peer struct {
	write  func(puts map[string]string, deletes []string) // one commit, which survives a kill
	close  func() error
	prefix string // that sift's keys gain
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(errs ...error) {
	for _, err := range errs {
		if err != nil {
			panic(err)
		}
	}
}

type quiet struct{}

func (quiet) Infof(string, ...any)              {}
func (quiet) Errorf(string, ...any)             {}
func (quiet) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// Small memtables leave some of the data in tables and some in logs.
const memtableBytes = 256 << 10

func openPebble(dir string, o pebble.Options) *pebble.DB {
	o.Logger, o.MemTableSize = quiet{}, memtableBytes
	return must(pebble.Open(dir, &o))
}

func openPebble1(dir string, o pebble1.Options) *pebble1.DB {
	o.Logger, o.MemTableSize = quiet{}, memtableBytes
	return must(pebble1.Open(dir, &o))
}

func badgerOptions(dir string) badger.Options {
	return badger.DefaultOptions(dir).WithLogger(nil).WithMemTableSize(memtableBytes).WithValueThreshold(1 << 10).
		WithValueLogFileSize(1 << 20).WithBlockCacheSize(1 << 20)
}

func openBolt(dir string) *bbolt.DB {
	ok(os.MkdirAll(dir, 0o755))
	return must(bbolt.Open(filepath.Join(dir, "app.db"), 0o644, &bbolt.Options{NoSync: true}))
}

func pebblePeer(db *pebble.DB) peer {
	return peer{close: db.Close, write: func(puts map[string]string, deletes []string) {
		b := db.NewBatch()
		for key, value := range puts {
			ok(b.Set([]byte(key), []byte(value), nil))
		}
		for _, key := range deletes {
			ok(b.DeleteRange([]byte(key), []byte(key+"\x00"), nil))
		}
		ok(b.Commit(pebble.Sync))
	}}
}

func pebble1Peer(db *pebble1.DB) peer {
	return peer{close: db.Close, write: func(puts map[string]string, deletes []string) {
		b := db.NewBatch()
		for key, value := range puts {
			ok(b.Set([]byte(key), []byte(value), nil))
		}
		for _, key := range deletes {
			ok(b.Delete([]byte(key), nil))
		}
		ok(b.Commit(pebble1.Sync))
	}}
}

func badgerPeer(options badger.Options) peer {
	db := must(badger.Open(options))
	return peer{close: db.Close, write: func(puts map[string]string, deletes []string) {
		ok(db.Update(func(txn *badger.Txn) error {
			for key, value := range puts {
				ok(txn.Set([]byte(key), []byte(value)))
			}
			for _, key := range deletes {
				ok(txn.Delete([]byte(key)))
			}
			return nil
		}))
	}}
}

// peers are named for the engine that must be recognised.
var peers = map[string]func(dir string) peer{
	"Pebble": func(dir string) peer { return pebblePeer(openPebble(dir, pebble.Options{})) },
	"Pebble-newest": func(dir string) peer {
		o := pebble.Options{FormatMajorVersion: pebble.FormatNewest}
		o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
			return pebble.ValueSeparationPolicy{Enabled: true, MinimumSize: 1 << 10, MaxBlobReferenceDepth: 10}
		}
		return pebblePeer(openPebble(dir, o))
	},
	"Pebble-1": func(dir string) peer { return pebble1Peer(openPebble1(dir, pebble1.Options{})) },
	"Pebble-1-newest": func(dir string) peer {
		return pebble1Peer(openPebble1(dir, pebble1.Options{FormatMajorVersion: pebble1.FormatNewest}))
	},
	"Badger": func(dir string) peer { return badgerPeer(badgerOptions(dir)) },
	"goleveldb": func(dir string) peer {
		db := must(leveldb.OpenFile(dir, &opt.Options{WriteBuffer: memtableBytes}))
		return peer{close: db.Close, write: func(puts map[string]string, deletes []string) {
			var b leveldb.Batch
			for key, value := range puts {
				b.Put([]byte(key), []byte(value))
			}
			for _, key := range deletes {
				b.Delete([]byte(key))
			}
			ok(db.Write(&b, nil))
		}}
	},
	"bbolt": func(dir string) peer {
		db := openBolt(dir)
		return peer{prefix: "rows/", close: db.Close, write: func(puts map[string]string, deletes []string) {
			ok(db.Update(func(tx *bbolt.Tx) error {
				b := must(tx.CreateBucketIfNotExists([]byte("rows")))
				for key, value := range puts {
					ok(b.Put([]byte(key), []byte(value)))
				}
				for _, key := range deletes {
					ok(b.Delete([]byte(key)))
				}
				return nil
			}))
		}}
	},
}

const commits = 40

// commit returns the nth commit of a fixed history, which overwrites and deletes. It puts n under "n".
func commit(n int) (puts map[string]string, deletes []string) {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	key := func() string { return fmt.Sprintf("key\x00\xff%04d", random.IntN(3000)) }
	puts = map[string]string{"n": fmt.Sprint(n), key(): "", key(): strings.Repeat(fmt.Sprint("large", n), 1000)}
	for range 100 {
		puts[key()] = strings.Repeat(fmt.Sprint(random.Int64()), 8)
	}
	return puts, []string{key(), key(), key(), key()}
}

// after returns what a store holds after so many commits.
func after(count int, prefix string) map[string]string {
	state := map[string]string{}
	for n := 1; n <= count; n++ {
		puts, deletes := commit(n)
		for key, value := range puts {
			state[prefix+key] = value
		}
		for _, key := range deletes {
			delete(state, prefix+key)
		}
	}
	return state
}

// fill makes the commits, closes the store and returns what it holds.
func (p peer) fill() map[string]string {
	for n := 1; n <= commits; n++ {
		p.write(commit(n))
	}
	ok(p.close())
	return after(commits, p.prefix)
}
