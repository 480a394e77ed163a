package checkpoint

import (
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/manifest"
	"github.com/siftkv/sift/internal/tables"
	"github.com/siftkv/sift/memtable"
)

const (
	tableBytes   = 4 << 20 // small, since one is synced while the next is built
	minPartBytes = 256 << 10
)

// flush writes memtables as tables, which unlike a copy of the logs cannot lose their tail
// unnoticed. To cost little more than that copy, it uses every processor and no compression.
func flush(like *compaction.Merger, p compaction.Policy, tree *tables.Tree, now base.Time, clones []*memtable.Memtable) ([]*manifest.Table, error) {
	p.Snappy, p.TableBytes = false, min(p.TableBytes, tableBytes)
	largest := slices.MaxFunc(clones, func(a, b *memtable.Memtable) int { return cmp.Compare(a.Bytes(), b.Bytes()) })
	parts := largest.Divide(min(runtime.GOMAXPROCS(0), 1+int(largest.Bytes()/minPartBytes)))
	written, errs := make([][]*manifest.Table, len(parts)), make([]error, len(parts))
	var workers sync.WaitGroup
	for i, keys := range parts {
		merger := &compaction.Merger{Files: like.Files, Yield: like.Yield, FlushKeys: keys}
		workers.Go(func() { written[i], errs[i] = merger.Flush(p, tree, now, clones...) })
	}
	workers.Wait()
	return slices.Concat(written...), cmp.Or(errs...)
}
