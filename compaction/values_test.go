package compaction

import (
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/sstable"
)

func TestWritersAreSlowedByTheDeadShareOfLargeValuesAndNotOfTheirHandles(t *testing.T) {
	const mib = 1 << 20
	p := Policy{Settings: base.DefaultSettings, TableBytes: 8 * mib}
	table := func(run RunID, valueBytes, hiddenBytes int64) Run {
		return Run{{Run: run, FileBytes: mib, Bytes: mib, HiddenBytes: hiddenBytes, Props: sstable.Properties{ValueBytes: valueBytes}}}
	}
	for hidden, slowed := range map[int64]bool{64 * mib: false, 1000 * mib: true} {
		if got := p.Pressure(Situation{Runs: []Run{table(2, 64*mib, hidden), table(1, 1000*mib, 0)}}); got > 0 != slowed {
			t.Errorf("with %d MiB hidden, the pressure is %d", hidden/mib, got)
		}
	}
}
