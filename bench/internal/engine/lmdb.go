//go:build rocksdb

package engine

/*
#cgo LDFLAGS: -llmdb
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <lmdb.h>

// As for RocksDB, these helpers make one call from Go of each get and write, and of each
// 64 rows of a scan. A client renews one read transaction, as LMDB advises.

enum { lmdb_rows = 64 };

typedef struct {
	MDB_env *env;
	MDB_dbi dbi;
	MDB_txn *read; // reset between calls
	MDB_cursor *cursor;
	int count;
	MDB_val rows[2 * lmdb_rows]; // keys and values by turns
	char copy[1024];
} lmdb_client;

static int lmdb_start(lmdb_client *c) {
	int rc = mdb_txn_begin(c->env, NULL, MDB_RDONLY, &c->read);
	if (rc) return rc;
	if (!(rc = mdb_dbi_open(c->read, NULL, 0, &c->dbi))) rc = mdb_cursor_open(c->read, c->dbi, &c->cursor);
	mdb_txn_reset(c->read);
	return rc;
}

static int lmdb_find(lmdb_client *c, MDB_txn *txn, char *key, size_t n) {
	return mdb_get(txn, c->dbi, &(MDB_val){n, key}, &c->rows[0]);
}

// lmdb_get copies a small value. It lends a large one, and leaves the transaction open.
static int lmdb_get(lmdb_client *c, char *key, size_t n) {
	int rc = mdb_txn_renew(c->read);
	if (rc) return rc;
	MDB_val *value = &c->rows[0];
	if (!(rc = lmdb_find(c, c->read, key, n))) {
		if (value->mv_size > sizeof c->copy) return 0;
		value->mv_data = memcpy(c->copy, value->mv_data, value->mv_size);
	}
	mdb_txn_reset(c->read);
	return rc;
}

// lmdb_read lends rows, the first of which it reaches by op.
static int lmdb_read(lmdb_client *c, MDB_cursor_op op, MDB_cursor_op step, int limit) {
	for (c->count = 0; c->count < limit; c->count++, op = step) {
		int rc = mdb_cursor_get(c->cursor, &c->rows[2 * c->count], &c->rows[2 * c->count + 1], op);
		if (rc) return rc;
	}
	return 0;
}

static int lmdb_scan(lmdb_client *c, char *from, size_t n, MDB_cursor_op step, int limit) {
	c->count = 0;
	int rc = mdb_txn_renew(c->read);
	if (rc || (rc = mdb_cursor_renew(c->read, c->cursor))) return rc;
	c->rows[0] = (MDB_val){n, memcpy(c->copy, from, n)};
	return lmdb_read(c, n ? MDB_SET_RANGE : step == MDB_NEXT ? MDB_FIRST : MDB_LAST, step, limit);
}

// lmdb_finish commits a transaction, or aborts it after an error.
static int lmdb_finish(MDB_txn *txn, int rc) {
	if (!rc) return mdb_txn_commit(txn);
	mdb_txn_abort(txn);
	return rc;
}

// lmdb_put_all appends for as long as the keys are past the last, which fills pages whole.
static int lmdb_put_all(lmdb_client *c, MDB_txn *txn, char *data, const size_t *sizes, size_t n) {
	unsigned flags = n > 2 ? MDB_APPEND : 0;
	for (size_t i = 0; i < n;) {
		int rc = mdb_put(txn, c->dbi, &(MDB_val){sizes[i], data}, &(MDB_val){sizes[i + 1], data + sizes[i]}, flags);
		if (rc == MDB_KEYEXIST && flags) { flags = 0; continue; }
		if (rc) return rc;
		data += sizes[i] + sizes[i + 1];
		i += 2;
	}
	return 0;
}

static int lmdb_write(lmdb_client *c, char *data, const size_t *sizes, size_t n) {
	MDB_txn *txn;
	int rc = mdb_txn_begin(c->env, NULL, 0, &txn);
	return rc ? rc : lmdb_finish(txn, lmdb_put_all(c, txn, data, sizes, n));
}

static int lmdb_delete(lmdb_client *c, char *key, size_t n) {
	MDB_txn *txn;
	int rc = mdb_txn_begin(c->env, NULL, 0, &txn);
	return rc ? rc : lmdb_finish(txn, mdb_del(txn, c->dbi, &(MDB_val){n, key}, NULL));
}
*/
import "C"

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"
)

func init() { engines[LMDB] = Engine{Open: openLMDB, BTree: true} }

type lmdbStore struct {
	basicStore
	env *C.MDB_env

	mu      sync.Mutex
	clients []*C.lmdb_client
}

// lmdbError returns nil for a key that is not found, too.
func lmdbError(rc C.int) error {
	if rc == 0 || rc == C.MDB_NOTFOUND {
		return nil
	}
	return errors.New("lmdb: " + C.GoString(C.mdb_strerror(rc)))
}

func openLMDB(dir string, c Config) (Store, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	var flags C.uint = C.MDB_NOTLS // since goroutines move between threads
	if !c.Sync {
		flags |= C.MDB_NOSYNC
	}
	if c.Cold {
		flags |= C.MDB_NORDAHEAD
	}
	var env *C.MDB_env
	if err := lmdbError(C.mdb_env_create(&env)); err != nil {
		return nil, err
	}
	path := C.CString(dir)
	defer C.free(unsafe.Pointer(path))
	err := errors.Join(
		lmdbError(C.mdb_env_set_mapsize(env, 64<<30)),
		lmdbError(C.mdb_env_set_maxreaders(env, 4096)),
		lmdbError(C.mdb_env_open(env, path, flags, 0o644)),
	)
	if err != nil {
		C.mdb_env_close(env)
		return nil, err
	}
	return &lmdbStore{env: env}, nil
}

func (s *lmdbStore) Settle() (time.Duration, error) { return 0, nil }
func (s *lmdbStore) Sync() error                    { return lmdbError(C.mdb_env_sync(s.env, 1)) }

func (s *lmdbStore) Checkpoint(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	path := C.CString(dir)
	defer C.free(unsafe.Pointer(path))
	return lmdbError(C.mdb_env_copy(s.env, path))
}

func (s *lmdbStore) Close() error {
	for _, c := range s.clients {
		C.mdb_cursor_close(c.cursor)
		C.mdb_txn_abort(c.read)
		C.free(unsafe.Pointer(c))
	}
	C.mdb_env_close(s.env)
	return nil
}

type lmdbClient struct {
	basicClient
	packer
	c   *C.lmdb_client
	err error // of making the read transaction
}

func (s *lmdbStore) NewClient(ReadPath) Client {
	c := (*C.lmdb_client)(C.calloc(1, C.sizeof_lmdb_client))
	c.env = s.env
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = append(s.clients, c)
	return &lmdbClient{c: c, err: lmdbError(C.lmdb_start(c))}
}

func (l *lmdbClient) row(i int) []byte {
	return unsafe.Slice((*byte)(l.c.rows[i].mv_data), l.c.rows[i].mv_size)
}

func (l *lmdbClient) Get(key []byte, visit func([]byte)) error {
	if l.err != nil {
		return l.err
	}
	rc := C.lmdb_get(l.c, chars(key), size(key))
	if rc == 0 {
		if visit(l.row(0)); len(l.row(0)) > len(l.c.copy) {
			C.mdb_txn_reset(l.c.read)
		}
	}
	return lmdbError(rc)
}

func (l *lmdbClient) view(read func() error) error {
	if err := errors.Join(l.err, lmdbError(C.mdb_txn_renew(l.c.read))); err != nil {
		return err
	}
	defer C.mdb_txn_reset(l.c.read)
	return read()
}

func (l *lmdbClient) findEach(txn *C.MDB_txn, keys [][]byte, visit func(int, []byte)) error {
	for i, key := range keys {
		if rc := C.lmdb_find(l.c, txn, chars(key), size(key)); rc == 0 {
			visit(i, l.row(0))
		} else if err := lmdbError(rc); err != nil {
			return err
		}
	}
	return nil
}

func (l *lmdbClient) GetMany(keys [][]byte, visit func(int, []byte)) error {
	return l.view(func() error { return l.findEach(l.c.read, keys, visit) })
}

func (l *lmdbClient) GetFromSnapshot(key []byte, meanwhile func() error, visit func([]byte)) error {
	return l.view(func() error {
		return errors.Join(meanwhile(), l.findEach(l.c.read, [][]byte{key}, func(_ int, value []byte) { visit(value) }))
	})
}

func (l *lmdbClient) Scan(q Query, visit func(key, value []byte)) error {
	if l.err != nil {
		return l.err
	}
	from, left := q.From, q.Limit
	if from == nil {
		from = q.Prefix
	}
	var step C.MDB_cursor_op = C.MDB_NEXT
	if q.Reverse {
		step = C.MDB_PREV
	}
	defer C.mdb_txn_reset(l.c.read)
	rc := C.lmdb_scan(l.c, chars(from), size(from), step, C.int(min(left, C.lmdb_rows)))
	for {
		for i := range int(l.c.count) {
			if !bytes.HasPrefix(l.row(2*i), q.Prefix) {
				return nil
			}
			visit(l.row(2*i), l.row(2*i+1))
		}
		if left -= int(l.c.count); rc != 0 || left == 0 {
			return lmdbError(rc)
		}
		rc = C.lmdb_read(l.c, step, step, C.int(min(left, C.lmdb_rows)))
	}
}

func (l *lmdbClient) Put(key, value []byte) error { return l.PutBatch([][]byte{key}, [][]byte{value}) }
func (l *lmdbClient) Delete(key []byte) error {
	return lmdbError(C.lmdb_delete(l.c, chars(key), size(key)))
}

func (l *lmdbClient) PutBatch(keys, values [][]byte) error {
	data, sizes, n := l.pack(keys, values)
	return lmdbError(C.lmdb_write(l.c, data, sizes, n))
}

func (l *lmdbClient) Update(keys, values [][]byte, visit func(int, []byte)) error {
	runtime.LockOSThread() // which owns the writer's lock
	defer runtime.UnlockOSThread()
	var txn *C.MDB_txn
	if err := lmdbError(C.mdb_txn_begin(l.c.env, nil, 0, &txn)); err != nil {
		return err
	}
	err := l.findEach(txn, keys, visit)
	data, sizes, n := l.pack(keys, values)
	return errors.Join(err, lmdbError(C.lmdb_finish(txn, C.lmdb_put_all(l.c, txn, data, sizes, n))))
}
