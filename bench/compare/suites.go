package main

import (
	"time"

	"github.com/siftkv/sift/bench/internal/dataset"
)

var (
	baseData = dataset.Spec{Keys: 5e6, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half}
	jsonData = dataset.Spec{Keys: 3e6, KeyShape: dataset.LongPrefix, ValueBytes: 160, ValueKind: dataset.JSON}
)

// dataSets are the data sets that -data can name.
var dataSets = map[string]dataset.Spec{
	"base":       baseData,
	"json":       jsonData,
	"1M":         {Keys: 1e6, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half},
	"100k":       {Keys: 1e5, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half},
	"sequential": {Keys: 1e6, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half, Sequential: true},
	"int":        {Keys: 1e6, KeyShape: dataset.Integer, ValueBytes: 0, ValueKind: dataset.Half},
	"uuid":       {Keys: 5e5, KeyShape: dataset.UUID, ValueBytes: 100, ValueKind: dataset.Incompressible},
	"url":        {Keys: 5e5, KeyShape: dataset.URL, ValueBytes: 300, ValueKind: dataset.JSON},
	"8KiB":       {Keys: 3e4, KeyShape: dataset.Random, ValueBytes: 8 << 10, ValueKind: dataset.Half},
	"1MiB":       {Keys: 250, KeyShape: dataset.Random, ValueBytes: 1 << 20, ValueKind: dataset.Incompressible},
}

// A part of a suite runs some workloads on some data sets.
type part struct {
	data      []string
	workloads []string
	time      time.Duration
}

var floorWorkloads = []string{
	"fill", "fill-batch", "get", "get-2", "get-cached", "get-zipf", "get-absent", "seek", "seek-cached",
	"scan", "ycsb-a", "queue", "sync", "sync-64", "cold", "cold-32", "memory",
}

var suites = map[string][]part{
	"base": {{[]string{"base"}, floorWorkloads, time.Second}},
	"json": {{[]string{"json"}, floorWorkloads, time.Second}},
	"wide": {
		{[]string{"1M"}, []string{
			"fill", "ycsb-a", "ycsb-b", "ycsb-c", "ycsb-d", "ycsb-e", "ycsb-f", "get-64", "get-many", "seek-reverse",
			"scan-prefix", "scan-reverse", "txn", "snapshot", "put-ttl", "delete-range", "checkpoint", "verify",
			"open", "open-crash", "close",
		}, time.Second / 2},
		{
			[]string{"100k", "sequential", "int", "uuid", "url", "8KiB", "1MiB"},
			[]string{"fill", "get", "get-absent", "seek", "scan"}, time.Second / 3,
		},
	},
}
