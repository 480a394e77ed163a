package sstable

import (
	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/base/cpu"
	"github.com/siftkv/sift/internal/base/vfs"
)

// Prefetcher starts fetching, from memory or from the disk, what several point reads will
// need. It works in passes, each a loop so short that the processor overlaps its misses. It
// leaves errors for the reads to find.
type Prefetcher struct{ reads []plannedRead }

type plannedRead struct {
	table   *Reader
	segment *segment
	key     []byte
	hash    filter.Hash
	block   extent
}

// Add notes that key may be read from table. It keeps key until Run.
func (p *Prefetcher) Add(table *Reader, key []byte, h filter.Hash) {
	if d, err := table.directory(); err == nil && len(d.segments) > 0 {
		p.reads = append(p.reads, plannedRead{table: table, segment: &d.segments[d.fences.Rank(key)], key: key, hash: h})
	}
}

// Run starts the fetches, and forgets the reads.
func (p *Prefetcher) Run(b *Buffers) {
	for _, read := range p.reads {
		if all := read.segment.all.Load(); all != nil {
			slot, _ := all.home(read.hash)
			cpu.PrefetchValue(&all.slots[slot])
		} else if x := read.segment.index.Load(); x != nil {
			cpu.PrefetchValue(x)
		}
		if f := read.segment.filter.Load(); f != nil {
			f.Prefetch(read.hash)
		}
	}
	passed := p.reads[:0]
	for _, read := range p.reads {
		if may, err := read.table.mayContain(read.segment, read.hash, b); !may || err != nil {
			continue
		}
		if all := read.segment.all.Load(); all != nil {
			all.candidate(all.home(read.hash))
		} else {
			passed = append(passed, read)
		}
	}
	for i := range passed {
		if x := passed[i].segment.index.Load(); x != nil {
			x.fences.Prefetch(passed[i].key)
		}
	}
	for i := range passed {
		read := &passed[i]
		if x, err := read.table.index(read.segment, b); err == nil {
			read.block = x.find(read.key)
		}
	}
	for i := range passed {
		passed[i].table.file.Prefetch(passed[i].block.offset, passed[i].block.size)
	}
	clear(p.reads)
	p.reads = p.reads[:0]
}

// Warm does for a table that was just written what its first reads would have to: it maps in its
// pages, and loads as many filters and indexes as there is room for. It leaves errors for the reads to find.
func (r *Reader) Warm() {
	if file, ok := r.file.(vfs.ColdFile); ok {
		file.Warm()
	}
	d, err := r.directory()
	if err != nil || r.cache == nil {
		return
	}
	var b Buffers
	for i := range d.segments {
		s := &d.segments[i]
		if r.cache.Room(cache.Metadata) < 2*int64(s.filterSize+s.indexSize) {
			return
		}
		_, _ = r.mayContain(s, 0, &b)
		_, _ = r.index(s, &b)
	}
}
