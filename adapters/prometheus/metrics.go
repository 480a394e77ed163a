package siftprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/siftkv/sift"
)

type measurement struct {
	name, help string
	kind       prometheus.ValueType
	value      float64
}

type number interface{ int | int64 | float64 }

func counter[N number](name string, value N, help string) measurement {
	return measurement{name + "_total", help, prometheus.CounterValue, float64(value)}
}

func gauge[N number](name string, value N, help string) measurement {
	return measurement{name, help, prometheus.GaugeValue, float64(value)}
}

// measure returns the same metrics in the same order for any Stats. It leaves out ratios
// of counters, which a query computes over a window, and series for each run or table,
// which would come and go with every merge.
func measure(s sift.Stats) []measurement {
	var tables, keys, tombstones int64
	for _, run := range s.Runs {
		for _, table := range run.Tables {
			tables++
			keys += table.Keys
			tombstones += table.Tombstones
		}
	}
	return []measurement{
		counter("gets", s.Reads.Gets, "Point reads."),
		counter("blocks_read", s.Reads.BlocksRead, "Data blocks read by point reads and cursors, cached or not."),
		counter("entries_skipped", s.Reads.EntriesSkipped, "Deleted, expired and overwritten entries that cursors passed."),
		counter("tables_skipped", s.Reads.TablesSkipped, "Tables that a prefix filter spared cursors."),

		counter("batches", s.Writes.Batches, "Committed batches."),
		counter("user_written_bytes", s.Writes.UserBytes, "Bytes of keys and values written."),
		counter("log_written_bytes", s.Writes.LogBytes, "Bytes written to the log."),
		counter("flush_written_bytes", s.Writes.FlushBytes, "Bytes written by flushes."),
		counter("merge_written_bytes", s.Writes.MergeBytes, "Bytes written by merges."),
		counter("ingests", s.Writes.Ingests, "Ingests that were too large for a batch."),
		counter("ingest_written_bytes", s.Writes.IngestBytes, "Bytes written by those ingests, scratch files included."),
		counter("log_syncs", s.Writes.Syncs, "Syncs of the log."),
		counter("transaction_conflicts", s.Writes.Conflicts, "Times that a transaction ran again."),
		counter("write_stall_seconds", s.Writes.Stall.Seconds(), "Time that writers waited for flushes and merges."),

		counter("filter_probes", s.Filter.Probes, "Probes of tables' filters."),
		counter("filter_negatives", s.Filter.Negatives, "Probes that spared a read."),
		counter("filter_false_positives", s.Filter.FalsePositives, "Probes that passed a key which the table did not hold."),
		gauge("filter_bytes", s.Filter.Bytes, "Size of the filters of all live tables."),

		counter("cache_hits", s.Cache.Hits, "Data blocks found in the cache."),
		counter("cache_misses", s.Cache.Misses, "Data blocks not found in the cache."),
		counter("cache_admissions", s.Cache.Admitted, "Data blocks stored in the cache."),

		gauge("memory_budget_bytes", s.Memory.BudgetBytes, "The store's memory budget."),
		gauge("memory_memtable_bytes", s.Memory.MemtableBytes, "Memory in memtables."),
		gauge("memory_index_bytes", s.Memory.IndexBytes, "Memory in indexes and filters."),
		gauge("memory_cache_bytes", s.Memory.CacheBytes, "Memory in the data cache."),
		gauge("memory_memtable_overhead_bytes", s.Memory.MemtableOverheadBytes, "Memory in memtables' filters and unused room."),
		gauge("memory_ingest_bytes", s.Memory.IngestBytes, "Memory in which running ingests sort."),
		gauge("memory_read_ahead_bytes", s.Memory.ReadAheadBytes, "Memory in which long scans read ahead."),

		gauge("disk_table_bytes", s.Disk.TableBytes, "Size of live tables."),
		gauge("disk_value_bytes", s.Disk.ValueBytes, "Size of the files of large values."),
		gauge("disk_log_bytes", s.Disk.LogBytes, "Size of logs."),
		gauge("disk_history_bytes", s.Disk.HistoryBytes, "Size of flushed logs that are kept for the change feed."),
		gauge("disk_pinned_bytes", s.Disk.PinnedBytes, "Size of replaced and temporary tables that a snapshot or cursor holds."),
		gauge("disk_dead_bytes", s.Disk.DeadBytes, "Estimated deleted, overwritten and expired part of live tables."),
		gauge("disk_reserve_bytes", s.Disk.ReserveBytes, "Space held so that the store can delete and merge on a full disk."),
		gauge("old_key_bytes", s.Encryption.OldKeyBytes, "Size of the tables and value files that date from before the last Rekey."),
		gauge("recovery_batches", s.Recovery.Batches, "Batches that Open replayed from the logs."),
		gauge("recovery_dropped_bytes", s.Recovery.DroppedBytes, "Size of the torn or damaged end of the log that Open dropped."),

		counter("flushes", s.Compaction.Flushes, "Memtables flushed."),
		counter("merges", s.Compaction.Merges, "Merges finished."),
		counter("tables_moved", s.Compaction.TablesMoved, "Tables moved to an older run without a rewrite."),
		counter("tables_dropped", s.Compaction.TablesDropped, "Wholly expired tables dropped without a read."),
		gauge("merge_debt_bytes", s.Compaction.DebtBytes, "What the merges under way have yet to read."),
		gauge("merge_budget_bytes", s.Compaction.BudgetBytes, "What optional merges may still write."),

		gauge("views", s.Views.Pinned, "Open snapshots, cursors and transactions."),
		gauge("view_memtable_bytes", s.Views.MemtableBytes, "Memory in flushed memtables that views keep alive."),
		counter("view_spilled_bytes", s.Views.SpilledBytes, "Bytes written to temporary tables to free memtables that views kept."),
		gauge("view_oldest_age_seconds", s.Views.OldestAge.Seconds(), "Time since the oldest state that a view holds was replaced."),

		gauge("runs", len(s.Runs), "Sorted runs of tables."),
		gauge("tables", tables, "Live tables."),
		gauge("table_keys", keys, "Keys in live tables, with tombstones and overwritten keys."),
		gauge("table_tombstones", tombstones, "Tombstones in live tables."),
	}
}
