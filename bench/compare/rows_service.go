package main

import "slices"

// floors are those of a service workload's rows, by the part of the id after the slash.
type floors map[string]float64

// serviceRows returns the rows of a workload that has a writer and a reader.
func serviceRows(workload, title string, leads, ceilings floors) []row {
	rows := []row{
		{id: "puts", title: "puts"},
		{id: "put-tail", title: "writer's p99.99", unit: seconds},
		{id: "get-tail", title: "reader's p99", unit: seconds},
		{id: "get-late", title: "reader's p99, from when due", unit: seconds},
		{id: "wasted", title: "wasted reads per 1,000 absent keys", unit: factor},
		{id: "wasted-worst", title: "those in the worst second", unit: factor},
		{id: "bits", title: "filter bits a key, mean", unit: factor},
		{id: "bits-most", title: "filter bits a key, at most", unit: factor},
		{id: "write-amp", title: "bytes written per byte put", unit: factor},
		{id: "peak-disk", title: "peak disk", unit: byteCount},
		{id: "cpu", title: "CPU for each put", unit: seconds},
	}
	for i, r := range rows {
		rows[i] = row{
			id: workload + "/" + r.id, title: title + ": " + r.title, unit: r.unit,
			floor: leads[r.id], atMost: ceilings[r.id],
		}
	}
	return rows
}

var inService = onAnyData(slices.Concat(
	serviceRows("load", "Load", nil, floors{"wasted-worst": 20, "bits-most": 20}),
	serviceRows("overwrite", "Overwrites", floors{"puts": 3, "get-tail": 1, "wasted": 2, "write-amp": 1.3, "peak-disk": 1}, nil),
	serviceRows("bursts", "Bursts", floors{"write-amp": 1, "put-tail": 1, "get-tail": 2, "wasted": 2, "cpu": 2}, nil),
	[]row{
		{id: "trickle/written", title: "Rare synced puts: bytes written for each", unit: byteCount, floor: 0.8},
		{id: "trickle/cpu", title: "Rare synced puts: CPU for each", unit: seconds, floor: 1},
		{id: "busy-2", title: "Synced put beside 2 busy goroutines, median", unit: seconds, floor: 1, against: onlyPebble},
		{id: "busy-8", title: "Synced put beside 8 busy goroutines, median", unit: seconds, floor: 1, against: onlyPebble},
	},
	serviceRows("one-core-load", "One core, load", floors{"puts": 2.5}, nil),
	serviceRows("one-core-overwrite", "One core, overwrites", floors{"puts": 2.5, "get-tail": 1, "peak-disk": 1}, nil),
	serviceRows("oversize-load", "Larger than memory, load", floors{"puts": 2}, nil),
	serviceRows("oversize-overwrite", "Larger than memory, overwrites", floors{"puts": 3}, nil),
	[]row{
		{id: "oversize-get", title: "Larger than memory: get, 32 goroutines", floor: 2},
		{id: "oversize-seek", title: "Larger than memory: seek and 50 rows, 32 goroutines", floor: 2},
	},
))
