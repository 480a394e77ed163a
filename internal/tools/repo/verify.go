package repo

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/siftkv/sift/internal/base"
)

// Points returns the saved points, oldest first, and then the end of any changes after them. After
// damage it returns the rest too.
func (r Repo) Points(ctx context.Context) (points []Point, _ error) {
	err := untilStable(func() error {
		points = nil
		x, err := r.loadAll(ctx)
		if err != nil {
			return err
		}
		chain, damage := x.resolve(Latest)
		var baseBytes int64
		for _, e := range x.ofKind(point) {
			meta, err := r.readMetadata(ctx, e.name())
			if errors.Is(err, base.ErrCorrupt) {
				damage = cmp.Or(damage, err)
				continue
			} else if err != nil {
				return err
			}
			if points = append(points, pointOf(e, meta)); len(chain) > 0 && e == chain[0] {
				baseBytes = meta.bytes
			}
		}
		if last := newest(chain); last.kind == chunk && last.to != chain[0].to {
			points = append(points, pointOf(last, metadata{bytes: baseBytes}))
		}
		return damage
	})
	return points, err
}

// verifier remembers what it has checked, so that little is read again if a Prune interrupts it.
type verifier struct {
	Repo
	keys *base.Keys

	mu      sync.Mutex
	checked map[string]bool
	opened  bool  // the key fits something
	refusal error // of the key
}

// Verify reads all that any moment needs. What is under another key it checks by checksums alone.
func (r Repo) Verify(ctx context.Context) error {
	keys, err := base.NewKeys(r.Key)
	if err != nil {
		return err
	}
	v := &verifier{Repo: r, keys: keys, checked: map[string]bool{}}
	if err = untilStable(func() error { return v.verify(ctx) }); err == nil && !v.opened {
		return v.refusal
	}
	return err
}

func (v *verifier) verify(ctx context.Context) error {
	x, err := v.loadAll(ctx)
	if err != nil {
		return err
	}
	for _, e := range x.ofKind(point) {
		if err := x.findPrevious(ctx, e); err != nil {
			return err
		}
	}
	if err := cmp.Or(x.firstLost(x.live), x.checkMarkers()); err != nil {
		return err
	}
	if len(x.ofKind(point)) == 0 {
		return errNoBackup
	}
	err = base.InParallel(ctx, transfers, slices.Collect(maps.Values(x.markers)), func(ctx context.Context, name string) error {
		if err := v.skim(ctx, name); !isMissing(err) { // Its session may have gone on.
			return err
		}
		return nil
	})
	if err == nil {
		err = base.InParallel(ctx, transfers, x.ofKind(floor), func(ctx context.Context, e entry) error { return v.skim(ctx, e.name()) })
	}
	for _, e := range x.ofKind(point) {
		if err == nil {
			err = v.checkPoint(ctx, e)
		}
	}
	if err != nil {
		return err
	}
	return base.InParallel(ctx, transfers, x.ofKind(chunk), func(ctx context.Context, e entry) error {
		return v.once(ctx, e.name(), func() error { return v.readChunk(ctx, e, v.keys.Clone(), ignore) })
	})
}

// checkMarkers finds a session that has lost its head.
func (x *index) checkMarkers() error {
	entries := map[base.Identity]int{}
	for _, e := range x.live {
		entries[e.session]++
	}
	for _, e := range slices.Backward(x.live) {
		// Once a Follow's last head is pruned, it has none until its next chunk does.
		afterPrune := e.kind == chunk && entries[e.session] == 1 && x.floor.order != 0
		if x.markers[e.session] == "" && !afterPrune {
			return missing(string(head) + e.name())
		}
	}
	return nil
}

func ignore(change) error { return nil }

func (v *verifier) skim(ctx context.Context, name string) error {
	return v.read(ctx, name, (*object).skim)
}

func (v *verifier) checkPoint(ctx context.Context, e entry) error {
	meta, err := v.readMetadata(ctx, e.name())
	if err != nil {
		return err
	}
	err = base.InParallel(ctx, transfers, meta.needs(), func(ctx context.Context, name string) error {
		if !slices.Contains(meta.tails, name) {
			return v.once(ctx, name, nil)
		}
		return v.once(ctx, name, func() error { return v.readChanges(ctx, name, v.keys.Clone(), ignore) })
	})
	if err != nil {
		return err
	}
	return v.once(ctx, e.name(), func() error {
		_, _, err := v.readPoint(ctx, e, v.keys.Clone())
		return err
	})
}

// once checks an object by decoding it, or by skimming it if there is nothing to decode or the key does not fit.
func (v *verifier) once(ctx context.Context, name string, decode func() error) (err error) {
	v.mu.Lock()
	done := v.checked[name]
	v.mu.Unlock()
	if done {
		return ctx.Err()
	}
	var refusal error
	if decode != nil {
		if err = decode(); errors.Is(err, base.ErrKey) {
			refusal = err
		}
	}
	if decode == nil || refusal != nil {
		err = v.skim(ctx, name)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.checked[name], v.refusal = err == nil, cmp.Or(v.refusal, refusal)
	v.opened = v.opened || decode != nil && refusal == nil
	return err
}
