package main

import (
	"slices"
	"time"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
)

var (
	baseData = dataset.Spec{Keys: 5e6, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half}
	jsonData = dataset.Spec{Keys: 3e6, KeyShape: dataset.LongPrefix, ValueBytes: 160, ValueKind: dataset.JSON}
)

// dataSets are the data sets that -data can name.
var dataSets = map[string]dataset.Spec{
	"base":       baseData,
	"json":       jsonData,
	"10M":        {Keys: 10e6, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half},
	"2M":         {Keys: 2e6, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half},
	"13k":        {Keys: 13e3, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half},
	"6GB":        {Keys: 6e6, KeyShape: dataset.Random, ValueBytes: 1 << 10, ValueKind: dataset.Incompressible},
	"1M":         {Keys: 1e6, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half},
	"100k":       {Keys: 1e5, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half},
	"sequential": {Keys: 1e6, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half, Sequential: true},
	"int":        {Keys: 1e6, KeyShape: dataset.Integer, ValueBytes: 0, ValueKind: dataset.Half},
	"uuid":       {Keys: 5e5, KeyShape: dataset.UUID, ValueBytes: 100, ValueKind: dataset.Incompressible},
	"url":        {Keys: 5e5, KeyShape: dataset.URL, ValueBytes: 300, ValueKind: dataset.JSON},
	"8KiB":       {Keys: 3e4, KeyShape: dataset.Random, ValueBytes: 8 << 10, ValueKind: dataset.Half},
	"1MiB":       {Keys: 250, KeyShape: dataset.Random, ValueBytes: 1 << 20, ValueKind: dataset.Incompressible},
}

// A suite is what one command runs.
type suite struct {
	parts   []part
	engines []string // if not all
	// oversize suites run while another process holds most of the memory.
	oversize bool
}

// A part of a suite runs some workloads on some data sets.
type part struct {
	data      []string
	workloads []string
	time      time.Duration // 0 leaves it to each workload
	oneCore   bool
	once      bool // it is too long to repeat by default
	uncut     bool // its time does not cut overwrites short
}

var floorWorkloads = []string{
	"fill", "fill-batch", "get", "get-2", "get-cached", "get-zipf", "get-absent", "seek", "seek-cached",
	"scan", "ycsb-a", "queue", "sync", "sync-64", "cold", "cold-32", "memory",
}

var suites = map[string]suite{
	"base": {parts: []part{{data: []string{"base"}, workloads: floorWorkloads, time: time.Second}}},
	"json": {parts: []part{{data: []string{"json"}, workloads: floorWorkloads, time: time.Second}}},
	"wide": {parts: []part{
		{data: []string{"1M"}, time: time.Second / 2, workloads: []string{
			"fill", "ycsb-a", "ycsb-b", "ycsb-c", "ycsb-d", "ycsb-e", "ycsb-f", "get-64", "get-many", "seek-reverse",
			"scan-prefix", "scan-reverse", "txn", "snapshot", "put-ttl", "delete-range", "checkpoint", "verify",
			"open", "open-crash", "close",
		}},
		{
			data: []string{"100k", "sequential", "int", "uuid", "url", "8KiB", "1MiB"}, time: time.Second / 3,
			workloads: []string{"fill", "get", "get-absent", "seek", "scan"},
		},
	}},
	"service": {engines: engine.InService, parts: []part{
		{data: []string{"base"}, workloads: []string{"load", "overwrite", "bursts"}, once: true},
		{data: []string{"13k"}, workloads: []string{"trickle", "busy-2", "busy-8"}, once: true},
		{data: []string{"2M"}, workloads: []string{"one-core-load", "one-core-overwrite"}, oneCore: true, once: true},
	}},
	"calls": {engines: []string{engine.Sift, engine.Pebble, engine.Badger, engine.Bolt}, parts: []part{
		{data: []string{"100k"}, workloads: []string{"add-one", "add-many"}, time: time.Second},
		{data: []string{"1M"}, workloads: []string{"sequence", "batch-sorted", "batch-unsorted"}, time: time.Second},
		{data: []string{"10M"}, workloads: []string{"ingest-sorted", "ingest-unsorted"}, once: true},
		{data: []string{"2M"}, workloads: []string{"feed", "follow-refresh", "follow-changes"}},
		{data: []string{"base"}, workloads: []string{"encrypted", "save"}, time: time.Second, once: true},
	}},
	"large": {engines: separating, parts: []part{
		{data: sizedData("large", 1000<<20, largeSizes), workloads: []string{"fill", "get", "seek", "scan", "list", "overwrite"}, time: time.Second / 2, once: true, uncut: true},
	}},
	"sweep": {engines: separating, parts: []part{
		{data: sizedData("sweep", 256<<20, sweepSizes), workloads: sweepRows, time: time.Second / 5, once: true},
	}},
	"oversize": {engines: engine.InService, oversize: true, parts: []part{
		{data: []string{"6GB"}, workloads: []string{"oversize-load", "oversize-overwrite", "oversize-get", "oversize-seek"}, once: true},
	}},
}

// choose returns the parts that run some workloads, or all the suite's if there are none.
// A workload runs in the parts that have it, or in every part if none does.
func (s suite) choose(workloads []string) (chosen []part) {
	if workloads == nil {
		return s.parts
	}
	for _, p := range s.parts {
		p.workloads = slices.DeleteFunc(slices.Clone(workloads), func(name string) bool {
			has := func(p part) bool { return slices.Contains(p.workloads, name) }
			return !has(p) && slices.ContainsFunc(s.parts, has)
		})
		if len(p.workloads) > 0 {
			chosen = append(chosen, p)
		}
	}
	return chosen
}
