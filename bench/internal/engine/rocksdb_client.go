//go:build rocksdb

package engine

/*
#include <stdlib.h>
#include <string.h>
#include <rocksdb/c.h>

// A call from Go to C costs tens of nanoseconds, which is not RocksDB's fault. These
// helpers make one call of each get and batch, and of each 64 rows of a scan.

enum { scan_rows = 64, scan_bytes = 16384 };

typedef struct {
	rocksdb_t *db;
	rocksdb_readoptions_t *read, *bounded;
	rocksdb_writebatch_t *batch;
	rocksdb_pinnable_handle_t *pinned; // the last get's value
	rocksdb_iterator_t *it;
	char *error;
	rocksdb_pinnableslice_t *values[scan_rows]; // the last get_many's
	rocksdb_slice_t rows[2 * scan_rows]; // keys and values by turns
	char copies[scan_bytes], lower[256], upper[256];
} client;

static void unpin(client *c) {
	if (c->pinned) rocksdb_pinnable_handle_destroy(c->pinned);
	c->pinned = NULL;
}

static rocksdb_slice_t get(client *c, const char *key, size_t n) {
	rocksdb_slice_t value = {NULL, 0};
	unpin(c);
	c->pinned = rocksdb_get_pinned_v2(c->db, c->read, key, n, &c->error);
	if (c->pinned) value.data = rocksdb_pinnable_handle_get_value(c->pinned, &value.size);
	return value;
}

static void put_batch(client *c, rocksdb_writeoptions_t *write, const char *data, const size_t *sizes, size_t n) {
	rocksdb_writebatch_clear(c->batch);
	for (size_t i = 0; i < n; i += 2) {
		rocksdb_writebatch_put(c->batch, data, sizes[i], data + sizes[i], sizes[i + 1]);
		data += sizes[i] + sizes[i + 1];
	}
	rocksdb_write(c->db, write, c->batch, &c->error);
}

// get_many leaves at most scan_rows values in c->rows, pinned until release_many.
static void get_many(client *c, rocksdb_column_family_handle_t *family, const char *data, const size_t *sizes, size_t n) {
	rocksdb_pinnableslice_t **values = c->values;
	char *errors[scan_rows];
	for (size_t i = 0; i < n; data += sizes[i++]) c->rows[i] = (rocksdb_slice_t){data, sizes[i]};
	rocksdb_batched_multi_get_cf_slice(c->db, c->read, family, n, c->rows, values, errors, false);
	for (size_t i = 0; i < n; i++) {
		c->rows[i].data = values[i] ? rocksdb_pinnableslice_value(values[i], &c->rows[i].size) : NULL;
		if (errors[i]) { free(c->error); c->error = errors[i]; }
	}
}

static void release_many(client *c, size_t n) {
	for (size_t i = 0; i < n; i++) if (c->values[i]) rocksdb_pinnableslice_destroy(c->values[i]);
}

// read_rows copies rows until the last, or one that does not fit, which it lends.
static int read_rows(client *c, int limit, bool reverse, bool resume) {
	size_t used = 0;
	int n = 0;
	for (; n < limit; resume = true) {
		if (resume) (reverse ? rocksdb_iter_prev : rocksdb_iter_next)(c->it);
		if (!rocksdb_iter_valid(c->it)) return ~n;
		rocksdb_slice_t *row = &c->rows[2 * n++];
		row[0] = rocksdb_iter_key_slice(c->it);
		row[1] = rocksdb_iter_value_slice(c->it);
		if (row[1].size > 1024 || used + row[0].size + row[1].size > scan_bytes) break;
		for (int i = 0; i < 2; used += row[i++].size) row[i].data = memcpy(c->copies + used, row[i].data, row[i].size);
	}
	return n;
}

static int start_scan(client *c, const char *from, size_t n, size_t lower, size_t upper, int limit, bool reverse) {
	if (lower) {
		rocksdb_readoptions_set_iterate_lower_bound(c->bounded, c->lower, lower);
		rocksdb_readoptions_set_iterate_upper_bound(c->bounded, upper ? c->upper : NULL, upper);
	}
	c->it = rocksdb_create_iterator(c->db, lower ? c->bounded : c->read);
	if (from) (reverse ? rocksdb_iter_seek_for_prev : rocksdb_iter_seek)(c->it, from, n);
	else (reverse ? rocksdb_iter_seek_to_last : rocksdb_iter_seek_to_first)(c->it);
	return read_rows(c, limit, reverse, false);
}

static void end_scan(client *c) {
	rocksdb_iter_get_error(c->it, &c->error);
	rocksdb_iter_destroy(c->it);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"
)

type rocksClient struct {
	*rocksStore
	c   *C.client
	txn *C.rocksdb_transaction_t
	packer
}

func (s *rocksStore) NewClient(ReadPath) Client {
	c := (*C.client)(C.calloc(1, C.sizeof_client))
	c.db, c.batch = s.db, C.rocksdb_writebatch_create()
	c.read, c.bounded = C.rocksdb_readoptions_create(), C.rocksdb_readoptions_create()
	client := &rocksClient{rocksStore: s, c: c}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releases = append(s.releases, client.release)
	return client
}

func (r *rocksClient) release() {
	C.unpin(r.c)
	if r.txn != nil {
		C.rocksdb_transaction_destroy(r.txn)
	}
	C.rocksdb_writebatch_destroy(r.c.batch)
	C.rocksdb_readoptions_destroy(r.c.read)
	C.rocksdb_readoptions_destroy(r.c.bounded)
	C.free(unsafe.Pointer(r.c))
}

func lend(s C.rocksdb_slice_t) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(s.data)), s.size)
}

// failure returns and clears the last call's error.
func (r *rocksClient) failure() error {
	message := r.c.error
	r.c.error = nil
	return rocksError(message)
}

func (r *rocksClient) Get(key []byte, visit func([]byte)) error {
	if value := C.get(r.c, chars(key), size(key)); r.c.pinned != nil {
		visit(lend(value))
	}
	return r.failure()
}

func (r *rocksClient) GetMany(keys [][]byte, visit func(int, []byte)) error {
	if len(keys) > len(r.c.values) {
		return fmt.Errorf("rocksdb: this client reads at most %d keys at once", len(r.c.values))
	}
	data, sizes, n := r.pack(keys)
	C.get_many(r.c, r.family, data, sizes, n)
	for i := range keys {
		if r.c.values[i] != nil {
			visit(i, lend(r.c.rows[i]))
		}
	}
	C.release_many(r.c, n)
	return r.failure()
}

func (r *rocksClient) GetFromSnapshot(key []byte, meanwhile func() error, visit func([]byte)) error {
	snapshot := C.rocksdb_create_snapshot(r.db)
	defer C.rocksdb_release_snapshot(r.db, snapshot)
	C.rocksdb_readoptions_set_snapshot(r.c.read, snapshot)
	defer C.rocksdb_readoptions_set_snapshot(r.c.read, nil)
	return errors.Join(meanwhile(), r.Get(key, visit))
}

func (r *rocksClient) Scan(q Query, visit func(key, value []byte)) error {
	lower := copy(lend(C.rocksdb_slice_t{&r.c.lower[0], C.size_t(len(r.c.lower))}), q.Prefix)
	upper := prefixEnd(lend(C.rocksdb_slice_t{&r.c.upper[0], C.size_t(len(r.c.upper))})[:0], q.Prefix)
	left, reverse := q.Limit, C.bool(q.Reverse)
	n := C.start_scan(r.c, chars(q.From), size(q.From), C.size_t(lower), size(upper), C.int(min(left, C.scan_rows)), reverse)
	for {
		rows := int(max(n, ^n)) // the count is complemented at the end of the keys
		for i := range rows {
			visit(lend(r.c.rows[2*i]), lend(r.c.rows[2*i+1]))
		}
		if left -= rows; n < 0 || left == 0 {
			break
		}
		n = C.read_rows(r.c, C.int(min(left, C.scan_rows)), reverse, true)
	}
	C.end_scan(r.c)
	return r.failure()
}

func (r *rocksClient) Put(key, value []byte) error {
	C.rocksdb_put(r.db, r.write, chars(key), size(key), chars(value), size(value), &r.c.error)
	return r.failure()
}

// RocksDB has one lifetime for a whole store, set by Config.Expiry.
func (r *rocksClient) PutExpiring(key, value []byte) error { return r.Put(key, value) }

func (r *rocksClient) PutBatch(keys, values [][]byte) error {
	data, sizes, n := r.pack(keys, values)
	C.put_batch(r.c, r.write, data, sizes, n)
	return r.failure()
}

func (r *rocksClient) Delete(key []byte) error {
	C.rocksdb_delete(r.db, r.write, chars(key), size(key), &r.c.error)
	return r.failure()
}

func (r *rocksClient) DeleteRange(start, end []byte) error {
	C.rocksdb_delete_range_cf(r.db, r.write, r.family, chars(start), size(start), chars(end), size(end), &r.c.error)
	return r.failure()
}

func (r *rocksClient) Update(keys, values [][]byte, visit func(int, []byte)) error {
	options := C.rocksdb_optimistictransaction_options_create()
	defer C.rocksdb_optimistictransaction_options_destroy(options)
	r.txn = C.rocksdb_optimistictransaction_begin(r.txnDB, r.write, options, r.txn)
	for i, key := range keys {
		if old := C.rocksdb_transaction_get_pinned_for_update(r.txn, r.c.read, chars(key), size(key), 1, &r.c.error); old != nil {
			value := &r.c.rows[0]
			value.data = C.rocksdb_pinnableslice_value(old, &value.size)
			visit(i, lend(*value))
			C.rocksdb_pinnableslice_destroy(old)
		}
		C.rocksdb_transaction_put(r.txn, chars(key), size(key), chars(values[i]), size(values[i]), &r.c.error)
	}
	C.rocksdb_transaction_commit(r.txn, &r.c.error)
	return r.failure()
}
