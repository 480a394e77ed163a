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

// dirEdit is a change to one directory that reaches the disk whole or not at all.
type dirEdit []dirEntry

type dirEntry struct {
	name  string
	child *node // nil for a removal
}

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
	n.markDirty(size, len(n.stored))
}

func (n *node) markDirty(start, end int) {
	if n.dirty == nil {
		n.dirty = map[int]bool{}
	}
	for at := start; at < end; at = roundUp(at+1, SectorBytes) {
		n.dirty[at-at%SectorBytes] = true
	}
}

// setContents makes data the file's bytes, durably.
func (n *node) setContents(data []byte, allocated int64) {
	n.bytes, n.stored, n.dirty = data, bytes.Clone(data), nil
	n.allocated, n.storedAllocated = allocated, allocated
}

// copySector copies the sector at off to a version of the file, if both have it.
func (n *node) copySector(dst []byte, off int) {
	if off < min(len(dst), len(n.bytes)) {
		copy(dst[off:], n.bytes[off:min(off+SectorBytes, len(n.bytes))])
	}
}

func (n *node) sync(effect Effect) error {
	if effect == FullEffect {
		n.stored, n.storedAllocated = resized(n.stored, len(n.bytes)), n.allocated
		for off := range n.dirty {
			n.copySector(n.stored, off)
		}
	}
	if effect != NoEffect {
		n.dirty = nil
	}
	return nil
}

func (n *node) syncEntries() { n.storedEntries, n.unsynced = maps.Clone(n.entries), nil }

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
	rng := rand.New(rand.NewPCG(s.Seed, 0))
	return f.image(func(src, dst *node, imageOf func(*node) *node) {
		if !src.isDir() {
			allocated := src.allocated
			if allocated != src.storedAllocated && rng.Float64() >= s.Sectors {
				allocated = src.storedAllocated
			}
			dst.setContents(src.survivingBytes(s.Sectors, rng), allocated)
			return
		}
		entries := src.survivingEntries(s.Entries, rng)
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			dst.entries[name] = imageOf(entries[name])
		}
		dst.syncEntries()
	})
}

func (n *node) survivingBytes(chance float64, rng *rand.Rand) []byte {
	size := len(n.bytes)
	if rng.Float64() >= chance {
		size = len(n.stored) + int(float64(size-len(n.stored))*min(1, 2*chance*rng.Float64()))
	}
	data := resized(bytes.Clone(n.stored), size)
	for _, off := range slices.Sorted(maps.Keys(n.dirty)) {
		if off < size && rng.Float64() < chance {
			n.copySector(data, off)
		}
	}
	return data
}

func (n *node) survivingEntries(chance float64, rng *rand.Rand) map[string]*node {
	entries := maps.Clone(n.storedEntries)
	for _, edit := range n.unsynced {
		if rng.Float64() < chance {
			for _, e := range edit {
				entries[e.name] = e.child
			}
		}
	}
	maps.DeleteFunc(entries, func(_ string, child *node) bool { return child == nil })
	return entries
}

// Kill returns a new, healthy file system that holds what would be left if the
// process died now: everything written and no lock, with the unsynced part still at
// the mercy of a power cut. f runs on, unaffected.
func (f *FS) Kill() *FS {
	return f.image(func(src, dst *node, imageOf func(*node) *node) {
		dst.bytes, dst.stored, dst.dirty = bytes.Clone(src.bytes), bytes.Clone(src.stored), maps.Clone(src.dirty)
		dst.allocated, dst.storedAllocated = src.allocated, src.storedAllocated
		for name, child := range src.entries {
			dst.entries[name] = imageOf(child)
		}
		for name, child := range src.storedEntries {
			dst.storedEntries[name] = imageOf(child)
		}
		for _, edit := range src.unsynced {
			edit = slices.Clone(edit)
			for i := range edit {
				edit[i].child = imageOf(edit[i].child)
			}
			dst.unsynced = append(dst.unsynced, edit)
		}
	})
}

// image copies the file system with fill, once for each node so that links stay links.
// The copy keeps the user, the umask and Windows' rules, and has no fault or limit.
func (f *FS) image(fill func(src, dst *node, imageOf func(*node) *node)) *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	images := map[*node]*node{nil: nil}
	var imageOf func(*node) *node
	imageOf = func(src *node) *node {
		dst, done := images[src]
		if !done {
			dst = src.emptyCopy()
			images[src] = dst
			fill(src, dst, imageOf)
		}
		return dst
	}
	image := newFS(imageOf(f.root), f.process)
	image.windows = f.windows
	return image
}

func (n *node) emptyCopy() *node {
	if n.isDir() {
		return newDir(n.access)
	}
	return &node{access: n.access}
}
