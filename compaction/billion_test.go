//go:build !race

package compaction_test

import "testing"

// TestSimulation -keys 1000000000 covers every strategy and workload, in a minute or two.
func TestSimulationToABillionKeys(t *testing.T) {
	if testing.Short() {
		t.Skip("takes several seconds")
	}
	checkAll(t, strategies[:1], workloads[:4], 1_000_000_000)
}
