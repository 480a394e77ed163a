package main

import (
	"slices"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
)

type unit int

const (
	perSecond unit = iota // the one unit of which more is better
	seconds
	byteCount
	factor
	share
)

func (u unit) format(x float64) string {
	switch {
	case u == perSecond:
		return report.Count(x) + "/s"
	case u == seconds && x < 1e-3:
		return report.Number(x*1e6) + " µs"
	case u == seconds:
		return report.Number(x*1e3) + " ms"
	case u == byteCount && x < 1e6:
		return report.Number(x/1024) + " KiB"
	case u == share:
		return report.Number(100*x) + "%"
	case u == byteCount:
		return report.Number(x/1e6) + " MB"
	}
	return report.Number(x)
}

// lead returns how many times better a is than b.
func (u unit) lead(a, b float64) float64 {
	if u == perSecond {
		return a / b
	}
	return b / a
}

// A row is a line of the table. Its floor is the least lead that sift must have over
// the best LSM peer.
type row struct {
	id, title       string
	of              string // the row whose figures this one compares with other peers
	unit            unit
	floor           float64  // on the base and JSON data; 0 means level, as on all other data
	largeFloor      float64  // from 50M keys, if it differs
	anyData         bool     // the floor is the same on all data, and 0 means that there is none
	atLeast, atMost float64  // bounds on sift's own figure, in place of a floor
	against         []string // the peers that count, if not every LSM
	beatsBolt       bool     // the floor also asks for a lead over bbolt
}

var (
	lsmPeers  = []string{engine.Pebble, engine.RocksDB, engine.Badger, engine.LevelDB}
	coldPeers = []string{engine.Pebble, engine.RocksDB}
)

var rows = slices.Concat(afterLoad, inService, calls)

var afterLoad = []row{
	{id: "fill", title: "Fill, single puts", floor: 3},
	{id: "fill-batch", title: "Fill, batches of 1,000", floor: 2.5},
	{id: "get", title: "Get, uniform", floor: 3.5, beatsBolt: true},
	{id: "get-lmdb", title: "Get, against LMDB", of: "get", floor: 1.2, against: []string{engine.LMDB}},
	{id: "get-2", title: "Get, 2 goroutines", floor: 3.5},
	{id: "get-64", title: "Get, 64 goroutines"},
	{id: "get-cached", title: "Get, cached", floor: 2.5},
	{id: "get-zipf", title: "Get, Zipf", floor: 3.5},
	{id: "get-absent", title: "Get, absent", floor: 3},
	{id: "get-many", title: "GetMany of 32, keys"},
	{id: "seek", title: "Seek and 50 rows", floor: 2.5},
	{id: "seek-cached", title: "Seek and 50 rows, cached", floor: 2},
	{id: "seek-reverse", title: "Seek and 50 rows, reverse"},
	{id: "scan-prefix", title: "Prefix scan"},
	{id: "scan", title: "Full scan, rows", floor: 2},
	{id: "scan-reverse", title: "Full scan, reverse, rows"},
	{id: "list", title: "List, keys", floor: 1, anyData: true, against: onlyBadger},
	{id: "ycsb-a", title: "YCSB A: half gets, half puts", floor: 2.5},
	{id: "ycsb-b", title: "YCSB B: 5% puts"},
	{id: "ycsb-c", title: "YCSB C: gets"},
	{id: "ycsb-d", title: "YCSB D: latest keys"},
	{id: "ycsb-e", title: "YCSB E: short scans"},
	{id: "ycsb-f", title: "YCSB F: read, modify, write"},
	{id: "queue", title: "Queue of 1,000", floor: 30},
	{id: "sync", title: "Synced put, 1 writer"},
	{id: "sync-64", title: "Synced put, 64 writers", floor: 2},
	{id: "txn", title: "Transaction on 2 keys"},
	{id: "snapshot", title: "Snapshot, put, get"},
	{id: "put-ttl", title: "Expiring put"},
	{id: "delete-range", title: "Range delete"},
	{id: "scan-deleted", title: "Scan after range deletes, rows"},
	{id: "cold", title: "Cold get", against: coldPeers},
	{id: "cold-32", title: "Cold get, 32 goroutines", against: coldPeers},
	{id: "cold-scan", title: "Cold scan, rows", against: coldPeers},
	{id: "cold-bytes", title: "Bytes fetched per cold get", unit: byteCount},
	{id: "checkpoint", title: "Checkpoint", unit: seconds},
	{id: "verify", title: "Verify", unit: seconds},
	{id: "open", title: "Open and one get", unit: seconds},
	{id: "open-crash", title: "Open after a crash", unit: seconds},
	{id: "close", title: "Close after writes", unit: seconds},
	{id: "reopen", title: "Open after that Close", unit: seconds},
	{id: "pause", title: "Longest pause in the fill", unit: seconds, against: []string{engine.Pebble}},
	{id: "write-amp", title: "Bytes written per byte put", unit: factor, floor: 1 / 1.2, largeFloor: 1.5, anyData: true},
	{id: "disk", title: "Disk after the fill", unit: byteCount, floor: 1 / 1.15, anyData: true},
	{id: "space-amp", title: "Disk per byte put", unit: factor, floor: 1 / 1.15, anyData: true},
	{id: "memory", title: "Anonymous memory after the reads", unit: byteCount},
	{id: "memory-no-fill", title: "Anonymous memory, reads alone", unit: byteCount},
}

func onAnyData(rows []row) []row {
	for i := range rows {
		rows[i].anyData = true
	}
	return rows
}

// rowNamed returns the zero row for a workload that has no row of its own name.
func rowNamed(id string) row {
	if i := slices.IndexFunc(rows, func(r row) bool { return r.id == id }); i >= 0 {
		return rows[i]
	}
	return row{}
}

// hasFloors reports whether data is the base or the JSON data, at full size or more.
func hasFloors(data dataset.Spec) bool {
	for _, full := range []dataset.Spec{baseData, jsonData} {
		if full.Keys = max(full.Keys, data.Keys); full == data {
			return true
		}
	}
	return false
}

func (r row) floorOn(data dataset.Spec) float64 {
	switch {
	case hasFloors(data) && data.Keys >= 50e6 && r.largeFloor > 0:
		return r.largeFloor
	case r.anyData || r.floor > 0 && hasFloors(data):
		return r.floor
	}
	return 1
}
