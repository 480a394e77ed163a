package memtable

import "github.com/siftkv/sift/internal/base"

// Differences returns ranges outside which two clones have the same records. It reads none of those,
// since clones share the pages that no write has touched.
func Differences(older, newer *Memtable) (ranges base.Ranges) {
	for rest, more := (base.Range{}), true; more; {
		is, part := firstLeaf(newer.fixed.pages, rest, false)
		was, shared := firstLeaf(older.fixed.pages, part, false)
		if was.page != is.page || !shared.Covers(part) || len(was.page.upTo(older.fixed.limit)) != len(is.page.upTo(newer.fixed.limit)) ||
			len(older.waitingIn(part))+len(newer.waitingIn(part)) > 0 {
			ranges = append(ranges, part)
		}
		rest, more = rest.Beyond(part)
	}
	return base.Union(ranges)
}
