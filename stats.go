package sift

import "time"

// Stats is a store's state and counters. Counters run from Open.
type Stats struct {
	Options    StoredOptions
	Reads      ReadStats
	Writes     WriteStats
	Filter     FilterStats
	Cache      CacheStats
	Memory     MemoryStats
	Disk       DiskStats
	Compaction CompactionStats
	Views      ViewStats
	Recovery   RecoveryStats
	Encryption EncryptionStats
	Runs       []RunStats // newest first
}

// StoredOptions are the options that a store remembers, with no field left zero.
type StoredOptions struct {
	Filter       FilterOptions
	Compaction   Strategy
	Compression  Compression
	HistoryBytes int64 // -1 if history is off
}

// ReadStats counts the work of users' reads, and none of merges'.
type ReadStats struct {
	Gets       int64 // point reads, one for each key of a GetMany
	BlocksRead int64 // data blocks, cached or not, by point reads and cursors
	// EntriesSkipped counts deleted, expired and overwritten entries that cursors passed.
	EntriesSkipped int64
	// TablesSkipped counts tables that a prefix filter spared a cursor from reading.
	TablesSkipped int64
	// TablesPerRead[n] counts the point reads that read a block from n tables. The
	// last element includes all larger n.
	TablesPerRead [8]int64
}

// WriteStats counts commits and what they cost.
type WriteStats struct {
	Batches    int64
	UserBytes  int64 // keys and values
	LogBytes   int64
	FlushBytes int64
	MergeBytes int64
	// Ingests counts those that were too large for a batch, and IngestBytes what they wrote, scratch files included.
	Ingests, IngestBytes int64
	Syncs                int64         // of the log
	Conflicts            int64         // reruns in Update, and ErrConflicts from Commit
	Stall                time.Duration // that writers waited for flushes and merges
	// Amplification is log, flush, merge and ingest bytes over UserBytes.
	Amplification float64
}

// FilterStats covers the tables' filters, and not the memtables'.
type FilterStats struct {
	Probes         int64
	Negatives      int64 // probes that spared a read
	FalsePositives int64 // probes that passed a key which the table did not hold
	Bytes          int64 // in all live tables
	// BitsPerKey is the mean in use, which is up to twice the option while runs await a merge.
	BitsPerKey float64
	// ObservedRate is FalsePositives / (FalsePositives + Negatives).
	ObservedRate float64
}

// CacheStats counts the reads of data blocks that the cache did and did not spare.
type CacheStats struct {
	Hits     int64
	Misses   int64
	Admitted int64 // blocks and single entries stored in the cache
}

// MemoryStats shows how the budget is spent, with ViewStats.MemtableBytes. In a Pool, BudgetBytes
// is the pool's and the rest is this store's.
type MemoryStats struct {
	BudgetBytes           int64
	MemtableBytes         int64
	MemtableOverheadBytes int64 // the memtables' filters and unused room
	IndexBytes            int64 // indexes and filters that are held in memory
	CacheBytes            int64
	ReadAheadBytes        int64 // lent to long scans
	IngestBytes           int64 // in which running ingests sort
}

// DiskStats gives the sizes of the store's files.
type DiskStats struct {
	Bytes        int64 // the sum of the next five
	TableBytes   int64
	ValueBytes   int64 // files of large values
	LogBytes     int64 // the writes in the logs, which also reserve a few MiB ahead
	HistoryBytes int64 // flushed logs that are kept for Changes
	PinnedBytes  int64 // replaced and temporary files that a snapshot or cursor holds
	DeadBytes    int64 // the estimated deleted, overwritten and expired part of TableBytes and ValueBytes
	// ReserveBytes is held besides Bytes, so that a writer can still delete and merge on a full disk.
	ReserveBytes int64
}

// CompactionStats covers background work.
type CompactionStats struct {
	Flushes       int64
	Merges        int64
	TablesMoved   int64 // to an older run, without a rewrite
	TablesDropped int64 // wholly expired, without a read
	DebtBytes     int64 // what the merges under way have yet to read
	BudgetBytes   int64 // what optional merges may still write
}

// ViewStats covers open snapshots, cursors and transactions.
type ViewStats struct {
	Pinned int64
	// MemtableBytes is the size of the flushed memtables that they keep alive.
	MemtableBytes int64
	// OldestAge is how long ago the oldest state that they hold was replaced.
	OldestAge time.Duration
	// SpilledBytes counts what has been written to temporary tables to free such memtables.
	SpilledBytes int64
}

// RecoveryStats tells what Open found in the logs.
type RecoveryStats struct {
	Batches int64 // replayed, as after a crash
	// DroppedBytes is the size of what followed the last sound batch. A crash tore it before it
	// was acknowledged or synced, or else it was damaged afterwards; nothing tells which.
	DroppedBytes int64
}

// EncryptionStats tells whether a store is encrypted, and how far a change of key has come.
type EncryptionStats struct {
	Enabled bool
	// OldKeyBytes is the size of the tables and value files that date from before the last Rekey.
	OldKeyBytes int64
}

// RunStats describes a sorted run: tables whose key ranges do not overlap.
type RunStats struct {
	Bytes  int64
	Keys   int64
	Tables []TableStats // in key order
}

// TableStats describes a table. Once a merge has taken part of its range, Bytes,
// Keys, Tombstones and FilterBytes are estimates for the rest.
type TableStats struct {
	File           string // the name within the store's directory
	Range          Range
	Bytes          int64
	Keys           int64 // tombstones included
	Tombstones     int64
	RangeDeletes   int64
	Filter         FilterKind
	FilterBytes    int64
	BitsPerKey     float64
	PrefixBytes    int // 0 if the filter holds no prefixes
	DesignedRate   float64
	ObservedRate   float64 // FalsePositives / (FalsePositives + Negatives)
	Negatives      int64
	FalsePositives int64
}
