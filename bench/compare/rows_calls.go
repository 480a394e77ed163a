package main

import "github.com/siftkv/sift/bench/internal/engine"

var (
	onlyPebble = []string{engine.Pebble}
	onlyBadger = []string{engine.Badger}
)

var calls = onAnyData([]row{
	{id: "add-one", title: "Add on one key, 64 synced goroutines", floor: 1.5, against: onlyPebble},
	{id: "add-many", title: "Add on any key, one in ten read back", floor: 1.5, against: onlyPebble},
	{id: "sequence", title: "Update of a sequence and 3 rows, 64 synced goroutines", floor: 5, against: []string{engine.Bolt}},
	{id: "batch-sorted", title: "One batch of 64 MiB, sorted, rows", floor: 1.5, against: onlyPebble},
	{id: "batch-unsorted", title: "One batch of 64 MiB, unsorted, rows", floor: 1.5, against: onlyPebble},
	{id: "ingest-sorted", title: "Ingest, sorted, rows", floor: 2, against: onlyPebble},
	{id: "ingest-unsorted/rows", title: "Ingest, in random order, rows"},
	{id: "ingest-unsorted/lead", title: "Ingest, in random order, times the speed of batches", unit: factor, atLeast: 1.3},
	{id: "feed/puts", title: "Changes in the writer's process: puts"},
	{id: "feed/lag", title: "Changes in the writer's process: p99 lag", unit: seconds, atMost: 0.01},
	{id: "feed/writer", title: "Changes in the writer's process: time in Put, of that alone", unit: share, atMost: 1.1},
	{id: "follow-refresh/lag", title: "Another process, by Refresh: p99 lag", unit: seconds, atMost: 0.05},
	{id: "follow-refresh/cpu", title: "Another process, by Refresh: CPU, of the writer's", unit: share, atMost: 1},
	{id: "follow-changes/lag", title: "Another process, by Changes: p99 lag", unit: seconds, atMost: 0.05},
	{id: "follow-changes/cpu", title: "Another process, by Changes: CPU, of the writer's", unit: share, atMost: 1},
	{id: "encrypted/fill", title: "Encrypted: fill", floor: 3, against: onlyBadger},
	{id: "encrypted/get", title: "Encrypted: get", floor: 3, against: onlyBadger},
	{id: "encrypted/scan", title: "Encrypted: full scan, rows", floor: 3, against: onlyBadger},
	{id: "encrypted/fill-share", title: "Encrypted: fill, of a plain store's speed", unit: share, atLeast: 0.75},
	{id: "encrypted/get-share", title: "Encrypted: get, of a plain store's speed", unit: share, atLeast: 0.75},
	{id: "encrypted/scan-share", title: "Encrypted: full scan, of a plain store's speed", unit: share, atLeast: 0.75},
	{id: "save/mean", title: "Nightly Save with 1% changed: mean, of the store", unit: share, atMost: 0.05},
	{id: "save/worst", title: "Nightly Save with 1% changed: the largest", unit: share},
	{id: "save/time", title: "Nightly Save with 1% changed: mean time", unit: seconds},
})
