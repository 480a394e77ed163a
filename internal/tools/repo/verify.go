package repo

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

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

	opened  atomic.Bool // the key fits something
	refused sync.Once
	refusal error // of the key

	mu      sync.Mutex
	checked map[string]bool
}

// Verify reads all that any moment needs. What is under another key it checks by checksums alone.
func (r Repo) Verify(ctx context.Context) error {
	keys, err := base.NewKeys(r.Key)
	if err != nil {
		return err
	}
	v := &verifier{Repo: r, keys: keys, checked: map[string]bool{}}
	if err = untilStable(func() error { return v.verify(ctx) }); err == nil && !v.opened.Load() {
		return v.refusal
	}
	return err
}

func (v *verifier) verify(ctx context.Context) error {
	x, err := v.loadAll(ctx)
	if err != nil {
		return err
	}
	needed := map[string]kind{}
	for _, e := range x.ofKind(point) {
		meta, err := v.readMetadata(ctx, e.name())
		if err != nil {
			return err
		}
		x.expect(meta.previous)
		for _, name := range meta.files {
			needed[name] = file
		}
		for _, name := range meta.tails {
			needed[name] = tail
		}
	}
	if err := cmp.Or(x.firstLost(x.live), x.checkMarkers()); err != nil {
		return err
	}
	if len(x.ofKind(point)) == 0 {
		return errNoBackup
	}
	for _, e := range x.live {
		needed[e.name()] = e.kind
	}
	for _, name := range x.markers {
		needed[name] = head
	}
	maps.DeleteFunc(needed, func(name string, _ kind) bool { return v.checked[name] })
	return base.InParallel(ctx, transfers, slices.Sorted(maps.Keys(needed)), func(ctx context.Context, name string) error {
		err := v.check(ctx, name, needed[name])
		if needed[name] == head && isMissing(err) {
			return nil // Its session may have gone on.
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		v.checked[name] = err == nil
		return err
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

// check decodes an object, or skims it if there is nothing to decode or the key does not fit.
func (v *verifier) check(ctx context.Context, name string, k kind) (err error) {
	ignore := func(change) error { return nil }
	switch e, _ := parseEntry(name); k {
	case point:
		_, _, err = v.readPoint(ctx, e, v.keys.Clone())
	case chunk:
		err = v.readChunk(ctx, e, v.keys.Clone(), ignore)
	case tail:
		err = v.readChanges(ctx, name, v.keys.Clone(), ignore)
	default:
		return v.read(ctx, name, (*object).skim)
	}
	if !errors.Is(err, base.ErrKey) {
		v.opened.Store(true)
		return err
	}
	v.refused.Do(func() { v.refusal = err })
	return v.read(ctx, name, (*object).skim)
}
