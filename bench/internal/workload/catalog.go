package workload

// A runner runs a workload, and reports a row of its name and perhaps others.
type runner func(s *session, row string) error

// workloads is in the order of running, which lets neighbours share an open store.
var workloads = []struct {
	name string
	run  runner
}{
	{"fill", fill},
	{"get", reading{op: getUniform, point: true}.run},
	{"get-2", reading{op: getUniform, point: true, workers: 2}.run},
	{"get-64", reading{op: getUniform, point: true, workers: 64}.run},
	{"get-zipf", reading{op: getZipf, point: true}.run},
	{"get-absent", reading{op: getAbsent, point: true}.run},
	{"get-many", reading{op: getMany, point: true, units: manyKeys}.run},
	{"ycsb-c", reading{op: getZipf, point: true, workers: mixedWorkers}.run},
	{"seek", reading{op: seekForward}.run},
	{"seek-reverse", reading{op: seekBackward}.run},
	{"scan-prefix", reading{op: scanPrefix}.run},
	{"scan", fullScan(false)},
	{"scan-reverse", fullScan(true)},
	{"list", listKeys},
	{"memory", memory},
	{"verify", verify},
	{"checkpoint", checkpoint},
	{"get-cached", reading{op: getUniform, point: true, cached: true}.run},
	{"seek-cached", reading{op: seekForward, cached: true}.run},
	{"ycsb-a", mix{updates: 50}.run},
	{"ycsb-b", mix{updates: 5}.run},
	{"ycsb-d", mix{inserts: 5, latest: true}.run},
	{"ycsb-e", mix{inserts: 5, scans: 95}.run},
	{"ycsb-f", mix{readModifyWrites: 50}.run},
	{"txn", transactions},
	{"snapshot", snapshots},
	{"delete-range", deleteRanges},
	{"open", openAndRead},
	{"open-crash", openAfterCrash},
	{"close", closeAfterWrites},
	{"cold", coldReads(1)},
	{"cold-32", coldReads(32)},
	{"cold-scan", coldScan},
	{"queue", queue},
	{"sync", syncedPuts(1)},
	{"sync-64", syncedPuts(64)},
	{"put-ttl", expiringPuts},
	{"fill-batch", fillInBatches},

	{"load", loadInService},
	{"overwrite", overwriteInService(3)},
	{"bursts", bursts},
	{"trickle", trickle},
	{"busy-2", syncedWhileBusy(2)},
	{"busy-8", syncedWhileBusy(8)},
	{"one-core-load", onOneCore(loadInService)},
	{"one-core-overwrite", onOneCore(overwriteInService(3))},
	{"oversize-load", inLittleMemory(loadInService)},
	{"oversize-overwrite", inLittleMemory(overwriteInService(1))},
	{"oversize-get", inLittleMemory(oversizeReads(getUniform, true))},
	{"oversize-seek", inLittleMemory(oversizeReads(seekForward, false))},

	{"add-one", addToOneKey},
	{"add-many", addToManyKeys},
	{"sequence", sequencedRows},
	{"batch-sorted", largeBatch(true)},
	{"batch-unsorted", largeBatch(false)},
	{"ingest-sorted", ingestSorted},
	{"ingest-unsorted", siftOnly(ingestUnsorted)},
	{"encrypted", encrypted},
	{"feed", siftOnly(feed)},
	{"follow-refresh", siftOnly(withFollower(refreshing))},
	{"follow-changes", siftOnly(withFollower(readingChanges))},
	{"save", siftOnly(nightlySaves)},
}

// Names lists the workloads.
func Names() []string {
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}
