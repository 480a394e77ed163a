package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/siftkv/sift/internal/base"
)

// index is what a repo holds, as its names tell.
type index struct {
	Repo
	floor   entry   // the highest, or zero
	live    []entry // by order; also those that are lost
	lost    map[entry]bool
	plans   []entry
	markers map[base.Identity]string // a head or a plan of each session
	pruned  []string                 // what lies below the floor, heads first
	// branches has the live points and chunks of each branch, by their last commit.
	branches map[branch][]entry
	// unread says why it is not known what comes before an entry.
	unread map[entry]error
}

// branch is the entries that can build on each other.
type branch struct{ lineage, dataKey base.Identity }

// load lists heads, floors, plans and then the other kinds. In that order, an entry that a head names
// is listed unless it is lost, and a Save is seen either by its plan or by its point.
func (r Repo) load(ctx context.Context, kinds ...kind) (*index, error) {
	x := &index{Repo: r, lost: map[entry]bool{}, markers: map[base.Identity]string{}, unread: map[entry]error{}}
	kinds = append([]kind{head, floor, plan}, kinds...)
	listed := map[kind][]entry{}
	for _, k := range kinds {
		var err error
		if listed[k], err = r.entries(ctx, k); err != nil {
			return nil, err
		}
	}
	x.floor = newest(listed[floor])
	for _, k := range kinds {
		for _, e := range listed[k] {
			name := e.name()
			if k == head || k == plan {
				name = string(k) + name
			}
			switch {
			case x.isPruned(e):
				x.pruned = append(x.pruned, name)
			case k == plan:
				x.plans, x.markers[e.session] = append(x.plans, e), name
			case k == head:
				x.lost[e], x.markers[e.session] = true, name // until it is listed
			default:
				x.live = append(x.live, e)
				delete(x.lost, e)
			}
		}
	}
	for e := range x.lost {
		x.live = append(x.live, e)
	}
	slices.SortFunc(x.live, byOrder)
	return x, nil
}

// entries lists those of a kind, or those that heads or plans name, by order. It skips strange names.
func (r Repo) entries(ctx context.Context, k kind) (found []entry, err error) {
	err = r.list(ctx, string(k), func(name string) {
		if k == head || k == plan {
			name = strings.TrimPrefix(name, string(k))
		}
		if e, ok := parseEntry(name); ok {
			found = append(found, e)
		}
	})
	slices.SortFunc(found, byOrder)
	return found, err
}

func newest(entries []entry) entry {
	if len(entries) == 0 {
		return entry{}
	}
	return entries[len(entries)-1]
}

// isPruned spares a chunk that goes on from the floor's point, though it was stamped a moment earlier.
func (x *index) isPruned(e entry) bool {
	return e.order < x.floor.order && (e.kind != chunk || !e.follows(x.floor))
}

func (x *index) ofKind(k kind) []entry {
	return slices.DeleteFunc(slices.Clone(x.live), func(e entry) bool { return e.kind != k })
}

// loadAll also finds the chunks that are lost from the middle of a session.
func (r Repo) loadAll(ctx context.Context) (*index, error) {
	x, err := r.load(ctx, point, chunk)
	if err != nil {
		return nil, err
	}
	reached := map[base.Identity]base.Position{}
	for _, c := range x.ofKind(chunk) {
		if at, ok := reached[c.session]; !ok || at != c.from {
			if err := x.findPrevious(ctx, c); err != nil {
				return nil, err
			}
		}
		reached[c.session] = c.to
	}
	x.branches = map[branch][]entry{}
	for _, e := range x.live {
		if l := (branch{e.to.Lineage, e.dataKey}); e.kind != floor {
			x.branches[l] = append(x.branches[l], e)
		}
	}
	for _, entries := range x.branches {
		slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.to.Commit, b.to.Commit) })
	}
	return x, nil
}

// findPrevious adds the entry before e, if that is lost.
func (x *index) findPrevious(ctx context.Context, e entry) error {
	meta, err := x.readMetadata(ctx, e.name())
	if errors.Is(err, base.ErrCorrupt) {
		x.unread[e] = err // It matters only to the moments that need e.
		return nil
	}
	x.expect(meta.previous)
	return err
}

// expect notes that an entry must exist unless it is pruned.
func (x *index) expect(name string) {
	if e, ok := parseEntry(name); ok && !x.isPruned(e) {
		if i, found := slices.BinarySearchFunc(x.live, e, byOrder); !found {
			x.live, x.lost[e] = slices.Insert(x.live, i, e), true
		}
	}
}

// since returns the entries in a position's branch that end at or after it.
func (x *index) since(p base.Position, dataKey base.Identity) []entry {
	entries := x.branches[branch{p.Lineage, dataKey}]
	i, _ := slices.BinarySearchFunc(entries, p.Commit, func(e entry, c base.Commit) int { return cmp.Compare(e.to.Commit, c) })
	return entries[i:]
}

// predecessor returns what a chunk builds on, up to a position within it: the last point among those
// changes that is no later than at, or else what holds the position before the chunk.
func (x *index) predecessor(c entry, upTo base.Commit, at base.Time) (found entry, ok bool) {
	for _, e := range x.since(base.Position{Lineage: c.to.Lineage, Commit: c.from.Commit + 1}, c.dataKey) {
		if e.to.Commit > upTo {
			break
		} else if e.kind == point && e.last <= at {
			found, ok = e, true
		}
	}
	for _, e := range x.since(c.from, c.dataKey) {
		switch {
		case ok && (found.to != c.from || e.to != c.from):
			return found, true
		case e.kind == point && e.to == c.from, !ok && e.kind == chunk && e.from.Commit < c.from.Commit:
			found, ok = e, true
		}
	}
	return found, ok
}

// chain returns last and all that it builds on as of a moment, oldest first. It stops short at any
// chunk that is known. It starts with a point unless the rest is lost or pruned.
func (x *index) chain(last entry, at base.Time, known map[entry]bool) []entry {
	chain := []entry{last}
	for e, upTo := last, last.to.Commit; e.kind == chunk; at = Latest {
		next, ok := x.predecessor(e, upTo, at)
		if !ok {
			break
		}
		if chain = append(chain, next); next.kind == chunk && next.to == e.from && known[next] {
			break
		}
		e, upTo = next, e.from.Commit
	}
	slices.Reverse(chain)
	return chain
}

// starts returns the first moment that e may matter to. If it is lost, so may others before it be.
func (x *index) starts(i int) base.Time {
	e := x.live[i]
	if e.kind != chunk || !x.lost[e] {
		return e.first
	}
	if _, ok := x.predecessor(e, e.from.Commit, 0); ok || i == 0 {
		return e.first
	}
	return min(e.first, x.live[i-1].last+1)
}

// latest returns the entry that holds the last state at or before a moment.
func (x *index) latest(at base.Time, excluded map[entry]bool) (best entry, ok bool) {
	var candidates []entry
	for i, e := range x.live {
		if e.kind != floor && !excluded[e] && x.starts(i) <= at {
			candidates = append(candidates, e)
		}
	}
	best = newest(candidates)
	for _, e := range slices.Backward(candidates) {
		if e.kind == point && e.last == at {
			return e, true // A point's own time always means that point.
		} else if e.follows(best) {
			best = e
		}
	}
	return best, len(candidates) > 0
}

// resolve returns the point and the chunks that give the store as of a moment, or nothing if the repo
// does not go back so far.
func (x *index) resolve(at base.Time) ([]entry, error) {
	for excluded := map[entry]bool{}; ; {
		last, ok := x.latest(at, excluded)
		if !ok {
			return nil, nil
		}
		chain := x.chain(last, at, nil)
		if err := x.firstLost(chain); err != nil {
			return nil, err
		}
		switch root := chain[0]; {
		case root.kind == point:
			return chain, nil
		case x.unread[root] != nil:
			return nil, x.unread[root]
		case x.floor.order == 0:
			return nil, base.Corrupt(root.name(), 0, "nothing in the repo leads to this chunk")
		}
		// These went on from a point that was pruned in favour of a store which had diverged.
		for _, e := range chain {
			excluded[e] = true
		}
	}
}

func (x *index) firstLost(entries []entry) error {
	if i := slices.IndexFunc(entries, func(e entry) bool { return x.lost[e] }); i >= 0 {
		return missing(entries[i].name())
	}
	return nil
}

var errNoBackup = fmt.Errorf("%w: the repo holds no backup: %w", base.ErrInvalid, fs.ErrNotExist)

// errNotCovered names the moments that can be restored.
func (x *index) errNotCovered(at base.Time) error {
	if len(x.ofKind(point)) == 0 {
		return errNoBackup
	}
	first, last := Latest, base.Time(0)
	for _, e := range x.live {
		if e.kind == point {
			first = min(first, e.first)
		}
		last = max(last, e.last)
	}
	format := func(t base.Time) string { return time.Unix(int64(t/1e9), int64(t%1e9)).UTC().Format(time.RFC3339Nano) }
	return fmt.Errorf("%w: no backup is as old as %s: the repo covers %s to %s", base.ErrInvalid, format(at), format(first), format(last))
}
