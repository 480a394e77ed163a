//go:build rocksdb

package engine

/*
#cgo LDFLAGS: -lrocksdb
#include <stdlib.h>
#include <rocksdb/c.h>
*/
import "C"

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"
)

func init() { engines[RocksDB] = Engine{Open: openRocksDB, Immutable: []string{".sst", ".blob"}} }

type rocksStore struct {
	basicStore
	db      *C.rocksdb_t
	txnDB   *C.rocksdb_optimistictransactiondb_t // nil unless Config.Transactions
	family  *C.rocksdb_column_family_handle_t
	options *C.rocksdb_options_t
	write   *C.rocksdb_writeoptions_t

	passesTicker C.uint32_t // 0 until FilterPasses has found it

	mu       sync.Mutex
	releases []func() // of the clients' C memory
}

// rocksError takes ownership of a message from RocksDB.
func rocksError(message *C.char) error {
	if message == nil {
		return nil
	}
	return errors.New("rocksdb: " + rocksText(message))
}

// rocksText takes ownership of a string from RocksDB.
func rocksText(text *C.char) string {
	defer C.rocksdb_free(unsafe.Pointer(text))
	return C.GoString(text)
}

// rocksCall serves the calls that are not timed one by one.
func rocksCall(call func(message **C.char)) error {
	var message *C.char
	call(&message)
	return rocksError(message)
}

func rocksSettings(c Config) string {
	filter := fmt.Sprintf("bloomfilter:%g", c.FilterBits)
	if c.Ribbon {
		// The option is in Bloom-equivalent bits. The -1 asks for Ribbon in flushes too.
		filter = fmt.Sprintf("ribbonfilter:%g:-1", ribbonSetting(c.FilterBits))
	}
	return fmt.Sprintf("create_if_missing=true;compression=kSnappyCompression;"+
		"write_buffer_size=%[1]d;max_write_buffer_number=4;target_file_size_base=%[1]d;max_bytes_for_level_base=%[2]d;"+
		"max_background_jobs=%[3]d;bytes_per_sync=1048576;allow_concurrent_memtable_write=%[8]t;"+
		"memtable_whole_key_filtering=true;memtable_prefix_bloom_size_ratio=0.02;"+
		"allow_mmap_reads=%[4]t;enable_blob_files=%[5]t;min_blob_size=%[6]d;blob_compression_type=kSnappyCompression;"+
		"block_based_table_factory={filter_policy=%[7]s;data_block_index_type=kDataBlockBinaryAndHash}",
		c.MemtableBytes, 4*c.MemtableBytes, max(4, runtime.GOMAXPROCS(0)),
		!c.Cold, c.LargeValues, LargeValueBytes, filter,
		// With more writers than cores, waking each to insert its own entry halves the rate.
		c.Writers <= runtime.GOMAXPROCS(0))
}

// ribbonSetting returns the bits a key at which RocksDB's Bloom filter, with its
// 512-bit blocks, is as good as a Ribbon of storedBits: 15 for 10.
func ribbonSetting(storedBits float64) float64 { return math.Round(16*storedBits-10) / 10 }

func rocksOptions(c Config) (*C.rocksdb_options_t, error) {
	defaults, options := C.rocksdb_options_create(), C.rocksdb_options_create()
	defer C.rocksdb_options_destroy(defaults)
	table := C.rocksdb_block_based_options_create()
	defer C.rocksdb_block_based_options_destroy(table)
	cache := C.rocksdb_cache_create_hyper_clock(C.size_t(c.CacheBytes), 0)
	defer C.rocksdb_cache_destroy(cache)
	C.rocksdb_block_based_options_set_block_cache(table, cache)
	C.rocksdb_options_set_block_based_table_factory(defaults, table)
	settings := C.CString(rocksSettings(c))
	defer C.free(unsafe.Pointer(settings))
	if err := rocksCall(func(e **C.char) { C.rocksdb_get_options_from_string(defaults, settings, options, e) }); err != nil {
		C.rocksdb_options_destroy(options)
		return nil, err
	}
	if c.CountFilters {
		C.rocksdb_options_enable_statistics(options)
		C.rocksdb_options_set_statistics_level(options, C.rocksdb_statistics_level_except_histogram_or_timers)
	}
	return options, nil
}

func openRocksDB(dir string, c Config) (Store, error) {
	options, err := rocksOptions(c)
	if err != nil {
		return nil, err
	}
	s := &rocksStore{options: options}
	path := C.CString(dir)
	defer C.free(unsafe.Pointer(path))
	err = rocksCall(func(e **C.char) {
		switch {
		case c.Transactions:
			s.txnDB = C.rocksdb_optimistictransactiondb_open(options, path, e)
		case c.Expiry:
			s.db = C.rocksdb_open_with_ttl(options, path, C.int(Lifetime/time.Second), e)
		default:
			s.db = C.rocksdb_open(options, path, e)
		}
	})
	if err != nil {
		C.rocksdb_options_destroy(options)
		return nil, err
	}
	if s.txnDB != nil {
		s.db = C.rocksdb_optimistictransactiondb_get_base_db(s.txnDB)
	}
	s.family = C.rocksdb_get_default_column_family_handle(s.db)
	s.write = C.rocksdb_writeoptions_create()
	if c.Sync {
		C.rocksdb_writeoptions_set_sync(s.write, 1)
	}
	return s, nil
}

func (s *rocksStore) Settle() (time.Duration, error) {
	wait := C.rocksdb_wait_for_compact_options_create()
	defer C.rocksdb_wait_for_compact_options_destroy(wait)
	C.rocksdb_wait_for_compact_options_set_flush(wait, 1)
	return 0, rocksCall(func(e **C.char) { C.rocksdb_wait_for_compact(s.db, wait, e) })
}

func (s *rocksStore) Sync() error {
	return rocksCall(func(e **C.char) { C.rocksdb_flush_wal(s.db, 1, e) })
}

func (s *rocksStore) Verify() error {
	return rocksCall(func(e **C.char) { C.rocksdb_verify_checksum(s.db, e) })
}

func (s *rocksStore) Compact() error {
	C.rocksdb_compact_range(s.db, nil, 0, nil, 0)
	return nil
}

func (s *rocksStore) Checkpoint(dir string) error {
	path := C.CString(dir)
	defer C.free(unsafe.Pointer(path))
	return rocksCall(func(e **C.char) {
		if checkpoint := C.rocksdb_checkpoint_object_create(s.db, e); checkpoint != nil {
			C.rocksdb_checkpoint_create(checkpoint, path, 0, e)
			C.rocksdb_checkpoint_object_destroy(checkpoint)
		}
	})
}

const rocksPassesLabel = "rocksdb.bloom.filter.full.positive COUNT : "

func (s *rocksStore) statistics() string {
	return rocksText(C.rocksdb_options_statistics_get_string(s.options))
}

func (s *rocksStore) FilterPasses() (int64, error) {
	if s.passesTicker == 0 {
		// The C API does not name the counters, but the statistics list them in order.
		earlier, _, ok := strings.Cut(s.statistics(), rocksPassesLabel)
		if !ok {
			return 0, fmt.Errorf("rocksdb: no %q in its statistics", rocksPassesLabel)
		}
		s.passesTicker = C.uint32_t(strings.Count(earlier, "\n"))
	}
	return int64(C.rocksdb_options_statistics_get_ticker_count(s.options, s.passesTicker)), nil
}

func (s *rocksStore) Filters() (FilterCounts, error) {
	property := C.CString("rocksdb.aggregated-table-properties")
	defer C.free(unsafe.Pointer(property))
	text := rocksText(C.rocksdb_property_value(s.db, property)) + "\n" + s.statistics()
	var err error
	number := func(label string) int64 {
		match := regexp.MustCompile(regexp.QuoteMeta(label) + `(\d+)`).FindStringSubmatch(text)
		if match == nil {
			err = fmt.Errorf("rocksdb: no %q in its statistics", label)
			return 0
		}
		n, _ := strconv.ParseInt(match[1], 10, 64) // digits only
		return n
	}
	counts := FilterCounts{
		Passed: number(rocksPassesLabel),
		Bytes:  number("filter block size="),
		Keys:   number("# entries="),
	}
	counts.Probes = counts.Passed + number("rocksdb.bloom.filter.useful COUNT : ")
	return counts, err
}

func (s *rocksStore) Close() error {
	for _, release := range s.releases {
		release()
	}
	C.rocksdb_column_family_handle_destroy(s.family)
	if s.txnDB != nil {
		C.rocksdb_optimistictransactiondb_close_base_db(s.db)
		C.rocksdb_optimistictransactiondb_close(s.txnDB)
	} else {
		C.rocksdb_close(s.db)
	}
	C.rocksdb_writeoptions_destroy(s.write)
	C.rocksdb_options_destroy(s.options)
	return nil
}
