package faultfs

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"sync"

	"github.com/siftkv/sift/internal/base/vfs/tree"
)

// SectorBytes is the unit that reaches the disk whole or not at all. It is far
// smaller than any real one, so that short records tear too.
const SectorBytes = 64

type node = tree.Node[inode]

// inode is the state of a file or a directory, in memory and on the disk.
type inode struct {
	bytes  []byte       // what a read sees
	stored []byte       // what is on the disk
	dirty  map[int]bool // the offsets of the sectors that a sync would write

	storedEntries map[string]*node
	unsynced      []dirEdit

	handles int
	owner   sync.Mutex // held from FS.Lock to its Close
}

// dirEdit is a change to one directory that reaches the disk whole or not at all.
type dirEdit []dirEntry

type dirEntry struct {
	name  string
	child *node // nil for a removal
}

func roundUp(n, step int) int { return (n + step - 1) / step * step }

func grown(data []byte, size int) []byte { return append(data, make([]byte, size-len(data))...) }

// write grows the file to size and stores p at off.
func (in *inode) write(p []byte, off, size int) {
	in.bytes = grown(in.bytes, size)
	copy(in.bytes[off:], p)
	if in.dirty == nil {
		in.dirty = map[int]bool{}
	}
	for at := off; at < off+len(p); at = roundUp(at+1, SectorBytes) {
		in.dirty[at-at%SectorBytes] = true
	}
}

func (in *inode) sector(off int) []byte { return in.bytes[off:min(off+SectorBytes, len(in.bytes))] }

func (in *inode) sync() {
	in.stored = grown(in.stored, len(in.bytes))
	for off := range in.dirty {
		copy(in.stored[off:], in.sector(off))
	}
	clear(in.dirty)
}

func syncDir(dir *node) { dir.Data.storedEntries, dir.Data.unsynced = maps.Clone(dir.Entries), nil }

// walk visits every file at or below n, in order.
func walk(n *node, at string, visit func(path string, file *node)) {
	if !n.IsDir() {
		visit(at, n)
	}
	for _, name := range n.Names() {
		walk(n.Entries[name], path.Join(at, name), visit)
	}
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
	rng := rand.New(rand.NewPCG(s.Seed, 0))
	return f.image(func(src, dst *node, imageOf func(*node) *node) {
		if !src.IsDir() {
			dst.Data.bytes = src.Data.survivingBytes(s.Sectors, rng)
			dst.Data.stored = bytes.Clone(dst.Data.bytes)
			return
		}
		entries := src.Data.survivingEntries(s.Entries, rng)
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			dst.Entries[name] = imageOf(entries[name])
		}
		syncDir(dst)
	})
}

func (in *inode) survivingBytes(chance float64, rng *rand.Rand) []byte {
	size := len(in.bytes)
	if rng.Float64() >= chance {
		size = len(in.stored) + int(float64(size-len(in.stored))*min(1, 2*chance*rng.Float64()))
	}
	data := grown(bytes.Clone(in.stored), size)
	for _, off := range slices.Sorted(maps.Keys(in.dirty)) {
		if off < size && rng.Float64() < chance {
			copy(data[off:], in.sector(off))
		}
	}
	return data
}

func (in *inode) survivingEntries(chance float64, rng *rand.Rand) map[string]*node {
	entries := map[string]*node{}
	maps.Copy(entries, in.storedEntries)
	for _, edit := range in.unsynced {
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
		from, to := &src.Data, &dst.Data
		to.bytes, to.stored, to.dirty = bytes.Clone(from.bytes), bytes.Clone(from.stored), maps.Clone(from.dirty)
		for name, child := range src.Entries {
			dst.Entries[name] = imageOf(child)
		}
		to.storedEntries = maps.Clone(from.storedEntries)
		for name, child := range to.storedEntries {
			to.storedEntries[name] = imageOf(child)
		}
		for _, edit := range from.unsynced {
			edit = slices.Clone(edit)
			for i := range edit {
				edit[i].child = imageOf(edit[i].child)
			}
			to.unsynced = append(to.unsynced, edit)
		}
	})
}

// image copies the file system with fill, once for each node so that links stay links.
func (f *FS) image(fill func(src, dst *node, imageOf func(*node) *node)) *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	images := map[*node]*node{nil: nil}
	var imageOf func(*node) *node
	imageOf = func(src *node) *node {
		dst, done := images[src]
		if !done {
			if dst = new(node); src.IsDir() {
				dst = tree.NewDir[inode]()
			}
			images[src] = dst
			fill(src, dst, imageOf)
		}
		return dst
	}
	return &FS{root: imageOf(f.root), windows: f.windows, capacity: -1}
}

// Files returns a copy of every file, by its slash-separated path from the root.
// It is not an operation, so no fault touches it.
func (f *FS) Files() map[string][]byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	files := map[string][]byte{}
	walk(f.root, "/", func(path string, file *node) { files[path] = bytes.Clone(file.Data.bytes) })
	return files
}

// Overwrite durably replaces a file's bytes, under any open handles, or creates it.
// Like [FS.Files] it bypasses faults; tests use it to do damage.
func (f *FS) Overwrite(path string, data []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	file, err := f.root.File(path)
	if err != nil {
		file = &node{}
		if err := f.root.Add(path, file); err != nil {
			return tree.PathError("overwrite", path, err)
		}
		dir, _, _ := f.root.Parent(path) // Add just found it
		syncDir(dir)
	}
	file.Data.bytes, file.Data.stored, file.Data.dirty = bytes.Clone(data), bytes.Clone(data), nil
	return nil
}
