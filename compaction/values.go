package compaction

import (
	"cmp"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// ValueFile is a file of large values. It lives for as long as a table refers to it, so it is
// freed by merges that copy its live values elsewhere, which is to evict it.
type ValueFile struct {
	File       base.FileNum
	Identity   base.Identity
	DataKey    base.Identity
	FileBytes  int64
	ValueBytes int64      // stored, of all its values
	Keys       base.Range // covers the key of every write in it
	Log        bool       // it was a log, and keeps that name and its records
	Mixed      bool       // some of those have other writes
}

// Kind returns the kind in the file's name and header.
func (f *ValueFile) Kind() base.FileKind {
	if f.Log {
		return base.LogFile
	}
	return base.ValueFile
}

// Name returns the file's name.
func (f *ValueFile) Name() string { return f.Kind().Name(f.File) }

// FileSet is some files' numbers.
type FileSet map[base.FileNum]bool

// Has reports whether a file is in the set.
func (s FileSet) Has(file base.FileNum) bool { return s[file] }

// Meets reports whether a table refers to any of the files.
func (s FileSet) Meets(t *Table) bool {
	if len(s) > 0 {
		for file := range t.Props.References.All() {
			if s[file] {
				return true
			}
		}
	}
	return false
}

// ReferredBytes returns how much of each value file some tables' files refer to. That is at least
// what is live: a handle counts until a merge drops it.
func ReferredBytes(tables []*Table) map[base.FileNum]int64 {
	referred, counted := map[base.FileNum]int64{}, FileSet{}
	for _, t := range tables {
		if t.Props.ValueBytes > 0 && !counted[t.File] {
			counted[t.File] = true
			for file, bytes := range t.Props.References.All() {
				referred[file] += bytes
			}
		}
	}
	return referred
}

// eviction is the value files that merges should free.
type eviction struct {
	files FileSet
	gain  map[base.FileNum]float64 // dead bytes freed for each live one that is copied
}

// deadBytes returns a table's share of what the eviction frees.
func (e eviction) deadBytes(t *Table) (dead float64) {
	if len(e.gain) > 0 {
		for file, bytes := range t.Props.References.All() {
			dead += e.gain[file] * float64(t.Scale(bytes))
		}
	}
	return dead
}

// evict picks the deadest files until the rest are dead by no more than a share. Copying from
// those costs the least. Files with nothing dead go only if they are small and many.
func (s Situation) evict() eviction {
	if len(s.Values) == 0 {
		return eviction{}
	}
	const maxShare, maxIdleShare, manySmall = 1.0 / 4, 1.0 / 8, 32
	referred := ReferredBytes(slices.Concat(s.Runs...))
	deadOf := func(f *ValueFile) int64 { return max(f.ValueBytes-referred[f.File], 0) }
	files := slices.DeleteFunc(slices.Clone(s.Values), func(f *ValueFile) bool { return s.Damaged[f.File] })
	slices.SortStableFunc(files, func(a, b *ValueFile) int {
		return cmp.Compare(float64(deadOf(b))/float64(b.ValueBytes), float64(deadOf(a))/float64(a.ValueBytes))
	})
	share, room := min(s.maxDeadShare(), maxShare), cmp.Or(s.FreeBytes/2, 1<<62)
	if s.Idle {
		share = min(share, maxIdleShare)
	}
	e := eviction{FileSet{}, map[base.FileNum]float64{}}
	total, dead := sum(files, func(f *ValueFile) int64 { return f.ValueBytes }), sum(files, deadOf)
	for _, f := range files {
		live := f.ValueBytes - deadOf(f)
		if room -= live; float64(dead) <= share*float64(total) || room < 0 {
			break
		}
		e.files[f.File], e.gain[f.File] = true, float64(deadOf(f))/float64(max(live, 1))
		total, dead = total-deadOf(f), dead-deadOf(f)
	}
	smallBytes := min(max(total>>12, 1<<20), 16<<20)
	if small := slices.DeleteFunc(files, func(f *ValueFile) bool { return f.FileBytes >= smallBytes }); len(small) > manySmall && s.FreeBytes == 0 {
		// The smaller half, so that a value is copied again only once its file has been outgrown.
		slices.SortStableFunc(small, func(a, b *ValueFile) int { return cmp.Compare(a.FileBytes, b.FileBytes) })
		for _, f := range small[:len(small)/2] {
			e.files[f.File] = true
		}
	}
	return e
}

// PurgeValues is the second half of Purge. It returns the jobs that evict every value file
// which may still hold a key or value that was deleted in keys, or is under an old data key.
func (p Policy) PurgeValues(s Situation, keys base.Range) (jobs []*Job) {
	// A clipped table's count may include values that are gone.
	referred := ReferredBytes(slices.DeleteFunc(slices.Concat(s.Runs...), (*Table).clipped))
	evicted := FileSet{}
	for _, f := range s.Values {
		if !keys.Empty() && f.Keys.Overlaps(keys) && (f.Mixed || referred[f.File] != f.ValueBytes || f.DataKey != s.DataKey) {
			evicted[f.File] = true
		}
	}
	all := picker{Policy: p, Situation: s, free: s.Runs, eviction: eviction{files: evicted}}
	for i, run := range s.Runs {
		var referring []cluster
		for _, t := range run {
			if evicted.Meets(t) {
				referring = append(referring, cluster{t.Bounds, []*Table{t}})
			}
		}
		jobs = append(jobs, all.sub(i, i+1).rewriteEach(Requested, referring)...)
	}
	return jobs
}
