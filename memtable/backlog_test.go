package memtable

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
)

// No time passes in a bubble, so the writer is as fast as can be. The reads run while the index is
// locked, so one that indexed anything, or waited for that, would never end.
func TestReadsAfterFastWritesMeetAShortBacklogAndIndexNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const puts, mostWaiting = 100_000, 2048
		m, backlogs := New(64<<20, 0), 0
		for i := range puts {
			r := base.Record{Kind: base.KindValue, Key: fmt.Appendf(nil, "%06d", i*7919%puts)}
			if m.Apply(base.Commit(i+1), r.Append(nil, 0), nil); i%10_000 != 9_999 {
				continue
			}
			m.writer.index.mu.Lock()
			waiting := len(m.now().waiting)
			var source Source
			source.Reset(m.Clone())
			source.Seek(base.Range{Start: r.Key}, false)
			first, _ := source.Next() // It cannot fail.
			found := m.Get(r.Key, filter.Sum(r.Key), new(base.Record)).Found
			m.writer.index.mu.Unlock()
			if waiting > mostWaiting || !found || string(first[0].Key) != string(r.Key) {
				t.Fatalf("after %d puts, %d wait; a get found the last: %t; a scan gave %s for %s", i+1, waiting, found, first[0].Key, r.Key)
			}
			backlogs += min(waiting, 1)
		}
		if backlogs == 0 {
			t.Error("no read met a backlog")
		}
	})
}
