package repo

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/siftkv/sift/internal/base"
)

// kind is the start of an object's name.
type kind string

const (
	point kind = "point_"
	chunk kind = "chunk_"
	floor kind = "floor_"
	// The name of an entry follows these two.
	plan kind = "plan_"
	head kind = "head_"

	file kind = "file_"
	tail kind = "tail" // named as a file is, so only its point tells them apart
)

// entry is a point, a chunk or a floor.
type entry struct {
	kind kind
	// order is the last time, or just after the repo's newest entry if a clock has been wrong.
	order   base.Time
	session base.Identity
	store   base.Identity
	// writer is the lineage that the store was in, even if that has made no commit yet.
	writer base.Identity
	// dataKey changes with the user's key. Entries build only on those with the same.
	dataKey     base.Identity
	first, last base.Time     // of a chunk's changes, or both of a point's snapshot
	from, to    base.Position // before and after them; a chunk's changes are of one lineage
}

const entryNumbers = 11

func (e entry) name() string {
	return fmt.Sprintf("%s%016x_%x_%x_%x_%x_%x_%x_%x_%x_%x_%x", e.kind, e.order, e.session, e.store, e.writer, e.dataKey,
		e.first, e.last, e.from.Lineage, e.from.Commit, e.to.Lineage, e.to.Commit)
}

// parseEntry is the inverse of name.
func parseEntry(name string) (entry, bool) {
	words := strings.Split(name, "_")
	if len(words) != 1+entryNumbers {
		return entry{}, false
	}
	var n [entryNumbers]uint64
	for i := range n {
		n[i], _ = strconv.ParseUint(words[1+i], 16, 64) // The comparison below finds every error.
	}
	e := entry{
		kind(words[0] + "_"), base.Time(n[0]), base.Identity(n[1]), base.Identity(n[2]), base.Identity(n[3]), base.Identity(n[4]),
		base.Time(n[5]), base.Time(n[6]),
		base.Position{Lineage: base.Identity(n[7]), Commit: base.Commit(n[8])},
		base.Position{Lineage: base.Identity(n[9]), Commit: base.Commit(n[10])},
	}
	return e, e.name() == name && (e.kind == point || e.kind == floor || e.kind == chunk && e.from.Commit < e.to.Commit)
}

func byOrder(a, b entry) int {
	return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(a.to.Commit, b.to.Commit), cmp.Compare(a.session, b.session))
}

// follows reports whether e is known to be later than other, whatever the clocks said.
func (e entry) follows(other entry) bool {
	return e.writer != 0 && e.writer == other.writer && e.to.Commit > other.to.Commit
}

// fileObject is a copy of one of a store's files, or a tail. Its name has the order of the Save that
// sent it, so that one which is sent again never has a name that a Prune is about to delete.
type fileObject struct {
	identity base.Identity
	order    base.Time
}

func (f fileObject) name() string { return fmt.Sprintf("%s%016x_%016x", file, f.identity, f.order) }

func parseFile(name string) (f fileObject, ok bool) {
	_, _ = fmt.Sscanf(name, string(file)+"%x_%x", &f.identity, &f.order) // The comparison finds every error.
	return f, f.name() == name
}
