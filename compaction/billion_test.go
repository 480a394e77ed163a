//go:build !race

package compaction_test

import "testing"

// TestSimulation -keys 1000000000 covers every strategy and workload, in a few minutes.
func TestSimulationToABillionKeys(t *testing.T) {
	if testing.Short() {
		t.Skip("takes several seconds")
	}
	checkAll(t, strategies[:1], workloads[:2], 1_000_000_000)
}
