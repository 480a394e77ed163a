package faultfs

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

// SectorBytes is the unit that reaches the disk whole or not at all. It is far
// smaller than any real one, so that short records tear too.
const SectorBytes = 64

func roundUp(n, step int) int { return (n + step - 1) / step * step }

// resized cuts data to size, or adds zeros.
func resized(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}

// write grows the file to size and stores p at off.
func (n *node) write(p []byte, off, size int) {
	n.bytes = resized(n.bytes, size)
	copy(n.bytes[off:], p)
	n.markDirty(off, off+len(p))
}

// truncate dirties what it cuts off, since zeros will be there if the file grows again.
func (n *node) truncate(size int) {
	n.bytes = n.bytes[:size]
	n.markDirty(size, len(n.stored.bytes))
}

func (n *node) markDirty(start, end int) {
	if n.dirty == nil {
		n.dirty = map[int]bool{}
	}
	for at := start; at < end; at = roundUp(at+1, SectorBytes) {
		n.dirty[at-at%SectorBytes] = true
	}
}

// storeSector writes the sector at off to the disk, if both versions of the file have it.
func (n *node) storeSector(off int) {
	if off < min(len(n.stored.bytes), len(n.bytes)) {
		copy(n.stored.bytes[off:], n.bytes[off:min(off+SectorBytes, len(n.bytes))])
	}
}

func (n *node) sync(effect Effect) error {
	if effect == FullEffect {
		n.stored.bytes, n.stored.allocated = resized(n.stored.bytes, len(n.bytes)), n.allocated
		for off := range n.dirty {
			n.storeSector(off)
		}
	}
	if effect != NoEffect {
		n.dirty = nil
	}
	return nil
}

// settle makes c the node's contents, durably.
func (n *node) settle(c contents) {
	n.contents, n.dirty, n.unsynced = c, nil, nil
	n.stored = contents{bytes.Clone(c.bytes), c.allocated, maps.Clone(c.entries)}
}

// Survival gives the chances that unsynced changes outlast a power cut. With the
// zero value only what was synced does.
type Survival struct {
	Sectors float64 // for each sector, and for each file's latest size
	Entries float64 // for each change to a directory
	Seed    uint64
}

// PowerCut returns a new, healthy file system that holds what the disk might if
// power failed now. f runs on, unaffected.
func (f *FS) PowerCut(s Survival) *FS {
	image, rng := f.Kill(), rand.New(rand.NewPCG(s.Seed, 0))
	image.root.walk("/", func(_ string, n *node) {
		if n.isDir() {
			n.storeSomeEdits(s.Entries, rng)
		} else {
			n.storeSomeSectors(s.Sectors, rng)
		}
		n.settle(n.stored)
	})
	return image
}

func (n *node) storeSomeSectors(chance float64, rng *rand.Rand) {
	if n.allocated != n.stored.allocated && rng.Float64() < chance {
		n.stored.allocated = n.allocated
	}
	size, old := len(n.bytes), len(n.stored.bytes)
	if rng.Float64() >= chance {
		size = old + int(float64(size-old)*min(1, 2*chance*rng.Float64()))
	}
	n.stored.bytes = resized(n.stored.bytes, size)
	for _, off := range slices.Sorted(maps.Keys(n.dirty)) {
		if off < size && rng.Float64() < chance {
			n.storeSector(off)
		}
	}
}

func (n *node) storeSomeEdits(chance float64, rng *rand.Rand) {
	for _, edit := range n.unsynced {
		if rng.Float64() < chance {
			n.stored.entries.apply(edit)
		}
	}
}

// Kill returns a new, healthy file system that holds what would be left if the
// process died now: everything written and no lock, with the unsynced part still at
// the mercy of a power cut. f runs on, unaffected. The copy keeps the user, the umask
// and Windows' rules, and has no fault or limit.
func (f *FS) Kill() *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	image := New()
	image.root, image.process, image.windows = copier{}.node(f.root), f.process, f.windows
	return image
}

// copier makes deep copies. It copies each node once, so that links stay links.
type copier map[*node]*node

func (c copier) node(src *node) *node {
	if src != nil && c[src] == nil {
		dst := &node{access: src.access, dirty: maps.Clone(src.dirty)}
		c[src] = dst
		dst.contents, dst.stored = c.contents(src.contents), c.contents(src.stored)
		for _, edit := range src.unsynced {
			dst.unsynced = append(dst.unsynced, c.entries(edit))
		}
	}
	return c[src]
}

func (c copier) contents(src contents) contents {
	return contents{bytes.Clone(src.bytes), src.allocated, c.entries(src.entries)}
}

func (c copier) entries(src entries) entries {
	dst := maps.Clone(src)
	for name, n := range src {
		dst[name] = c.node(n)
	}
	return dst
}
