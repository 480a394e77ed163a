package sift

import (
	"cmp"
	"log/slog"
	"math"
	"runtime/debug"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine"
)

// Options configure a store. The zero value is durable, checksummed and filtered.
type Options struct {
	// ReadOnly changes no file and keeps no lock. It works beside a writer in another
	// process, and shows the store as it was at Open or the last Refresh.
	ReadOnly bool
	// MustExist makes Open fail, with an error that matches fs.ErrNotExist, rather than
	// create a store.
	MustExist bool
	// InMemory keeps the store in memory until Close, for tests. The directory is ignored.
	InMemory bool
	// NoSync makes writes survive a killed process, but not a power cut until the next
	// Sync, Flush or Close.
	NoSync bool
	// Key encrypts and authenticates every file of a new store, and is then needed to open it.
	// It is 32 random bytes, not a password. Nil means a plain store. See [DB.Rekey].
	Key []byte

	// MemoryBytes is the budget for memtables, filters, indexes and the cache
	// together. The default is 256 MiB, or four memtables if that is more, but at most a
	// quarter of GOMEMLIMIT.
	MemoryBytes int64
	// Pool, if not nil, has the store share a budget and workers with others. MemoryBytes must
	// then be 0.
	Pool *Pool
	// NoCache keeps filters and indexes in memory, but no data. It suits a program that reads
	// a store once, which would only pay for filling the cache.
	NoCache bool
	// MemtableBytes is how much is written between flushes: 4 KiB or more. The default is
	// a quarter of the budget, and at most 64 MiB. A Pool may flush sooner.
	MemtableBytes int64
	// Logger hears of background work and failures, and never of keys or values. Nil is silent.
	Logger *slog.Logger

	// The store remembers the next four. A zero field keeps what it remembers, or takes
	// the default in a new store. A change applies to tables as they are written, and
	// Compact applies it to all.

	Filter      FilterOptions
	Compaction  Strategy
	Compression Compression
	// HistoryBytes is how much of the latest log to keep for [DB.Changes]. Logs go whole, so up
	// to one memtable's more is kept. It is off by default, and -1 turns it off again.
	HistoryBytes int64

	envOption
}

// envOption lets this module's tests replace the disk and the clock.
type envOption = engine.EnvOption

func (o *Options) env() engine.Env { return engine.EnvOf(o.envOption) }

// FilterOptions configure the filters that let reads skip tables.
type FilterOptions struct {
	Kind FilterKind
	// BitsPerKey is the budget, from 1 to 64, averaged over the store. The default is 10.
	BitsPerKey float64
	// PrefixBytes also puts each key's first n bytes in the filter, so that a scan within
	// one such prefix skips tables. It is off by default, and -1 turns it off again.
	PrefixBytes int
}

const (
	defaultMemoryBytes      = 256 << 20
	maxDefaultMemtableBytes = 64 << 20
	minMemtableBytes        = 4 << 10
	maxMemtableBytes        = min(math.MaxInt/4, 16<<30)
)

// defaultBudget leaves most of the process's memory limit to the program and the collector,
// unless two memtables of the size that was asked for need more.
func defaultBudget(memtableBytes int64) int64 {
	limit := debug.SetMemoryLimit(-1) // This only reads it.
	return max(min(max(defaultMemoryBytes, 4*memtableBytes), limit/4), 2*memtableBytes, minMemtableBytes)
}

// sizes returns the memory budget and the size of a memtable, with their defaults.
func (o *Options) sizes() (budget, memtableBytes int64) {
	budget = cmp.Or(o.MemoryBytes, defaultBudget(o.MemtableBytes))
	if o.Pool != nil {
		budget = o.Pool.memoryBytes
	}
	return budget, cmp.Or(o.MemtableBytes, min(max(budget/4, minMemtableBytes), maxDefaultMemtableBytes))
}

// check returns what is wrong with the options, other than their key.
func (o *Options) check() error {
	budget, memtableBytes := o.sizes()
	switch bits := o.Filter.BitsPerKey; {
	case memtableBytes < minMemtableBytes || memtableBytes > maxMemtableBytes:
		return invalid("MemtableBytes is %d, and must be from %d to %d", memtableBytes, minMemtableBytes, int64(maxMemtableBytes))
	case o.Pool != nil && o.Pool.shared == nil:
		return invalid("the Pool was not made by NewPool")
	case o.Pool != nil && o.MemoryBytes != 0:
		return invalid("MemoryBytes is %d, and must be 0 with a Pool, whose budget applies", o.MemoryBytes)
	case o.Pool != nil && budget < memtableBytes:
		return invalid("the Pool's budget is %d, less than one memtable of %d", budget, memtableBytes)
	case budget < memtableBytes:
		return invalid("MemoryBytes is %d, less than one memtable of %d", budget, memtableBytes)
	case o.InMemory && (o.ReadOnly || o.MustExist):
		return invalid("an InMemory store is always new, so it cannot be ReadOnly or MustExist")
	case bits != 0 && !(bits >= filter.MinBitsPerKey && bits <= filter.MaxBitsPerKey):
		return invalid("Filter.BitsPerKey is %v, and must be from %d to %d", bits, filter.MinBitsPerKey, filter.MaxBitsPerKey)
	case o.HistoryBytes < -1:
		return invalid("HistoryBytes is %d, and must be -1 or more", o.HistoryBytes)
	case o.Filter.PrefixBytes < -1 || o.Filter.PrefixBytes > MaxKeyBytes:
		return invalid("Filter.PrefixBytes is %d, and must be from -1 to %d", o.Filter.PrefixBytes, MaxKeyBytes)
	}
	return cmp.Or(filterKinds.check(o.Filter.Kind), strategies.check(o.Compaction), compressions.check(o.Compression))
}

// settings returns what a store remembers after it is opened with these options.
func (o *Options) settings(s base.Settings) base.Settings {
	s.Filter = cmp.Or(filter.Kind(o.Filter.Kind), s.Filter)
	s.BitsPerKey = cmp.Or(o.Filter.BitsPerKey, s.BitsPerKey)
	s.Strategy = cmp.Or(base.Strategy(o.Compaction), s.Strategy)
	if o.Filter.PrefixBytes != 0 {
		s.PrefixBytes = uint16(max(o.Filter.PrefixBytes, 0))
	}
	if o.HistoryBytes != 0 {
		s.HistoryBytes = max(o.HistoryBytes, 0)
	}
	if o.Compression != 0 {
		s.Snappy = o.Compression == Snappy
	}
	return s
}

func storedOptions(s base.Settings) StoredOptions {
	stored := StoredOptions{
		Filter:       FilterOptions{FilterKind(s.Filter), s.BitsPerKey, cmp.Or(int(s.PrefixBytes), -1)},
		Compaction:   Strategy(s.Strategy),
		Compression:  NoCompression,
		HistoryBytes: cmp.Or(s.HistoryBytes, -1),
	}
	if s.Snappy {
		stored.Compression = Snappy
	}
	return stored
}
