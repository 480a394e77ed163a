package repo

import (
	"context"

	"github.com/siftkv/sift/internal/base"
)

// Prune deletes what only the moments before the given one need. One Put prunes them all at once, and
// the deleting only frees their space.
func (r Repo) Prune(ctx context.Context, before base.Time) error {
	return untilStable(func() error {
		if err := r.raiseFloor(ctx, before); err != nil {
			return err
		}
		return r.sweep(ctx)
	})
}

func (r Repo) raiseFloor(ctx context.Context, before base.Time) error {
	x, err := r.loadAll(ctx)
	if err != nil {
		return err
	}
	chain, err := x.resolve(before)
	if err != nil || chain == nil {
		return err
	}
	next := chain[0]
	if next.order = x.oldestNeeded(chain, before); next.order <= x.floor.order {
		return nil
	}
	// Older points may be all that is left, if this one is not whole.
	meta, err := r.readMetadata(ctx, chain[0].name())
	if err == nil {
		err = r.checkFiles(ctx, meta)
	}
	if err != nil {
		return err
	}
	s := r.newSession()
	next.kind, next.session = floor, s.id
	return s.publish(ctx, next, content{})
}

// oldestNeeded returns the least order among the entries that a moment, whose chain is given, or any later one needs.
func (x *index) oldestNeeded(chain []entry, before base.Time) base.Time {
	oldest, kept := Latest, map[entry]bool{}
	keep := func(chain []entry) {
		for _, e := range chain {
			oldest, kept[e] = min(oldest, e.order), true
		}
	}
	keep(chain)
	for _, e := range x.live {
		if e.kind != floor && (e.last > before || byOrder(e, newest(chain)) > 0) {
			keep(x.chain(e, max(before, e.first), kept))
		}
	}
	return oldest
}

// sweep deletes what is below the floor, but for files that a live plan or point names.
func (r Repo) sweep(ctx context.Context) error {
	x, err := r.load(ctx, point, chunk)
	if err != nil || x.floor.order == 0 {
		return err
	}
	if err := base.InParallel(ctx, transfers, x.pruned, r.remove); err != nil {
		return err
	}
	unused, err := r.listFiles(ctx)
	if err != nil {
		return err
	}
	spare := func(name string) error {
		meta, err := r.readMetadata(ctx, name)
		for _, name := range meta.needs() {
			delete(unused, name)
		}
		return err
	}
	for _, e := range x.plans {
		// If the plan has gone, its Save has made a point or given up.
		if err = spare(string(plan) + e.name()); isMissing(err) {
			err = spare(e.name())
		}
		if err != nil && !isMissing(err) {
			return err
		}
	}
	for _, e := range x.ofKind(point) {
		if err := spare(e.name()); err != nil {
			return err
		}
	}
	var names []string
	for name, f := range unused {
		if f.order < x.floor.order {
			names = append(names, name)
		}
	}
	return base.InParallel(ctx, transfers, names, r.remove)
}
