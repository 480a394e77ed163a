// Package repair writes what can still be read of a damaged store as a new one.
//
// The manifest says which part of each table counts and which is newer. With it, a lost block
// casts doubt only on the keys between its neighbours. Without it, files are put in order by
// their newest commits, which is nearly always right; but a table that a merge had half
// consumed can bring deleted keys back, and a whole file may be gone unnoticed, so every key
// is in doubt. So it is after a lost log record, which may have touched any key.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/tools/newstore"
	"github.com/siftkv/sift/wal"
)

// Report is what a repair found. The root package documents its fields.
type Report struct {
	Suspect                          base.Ranges
	Damaged                          []string
	DroppedBytes                     int64
	Keys, Tables, Blocks, LogRecords int64
}

// missingManifest stands for a name that nothing records.
const missingManifest = "sift-*." + string(base.ManifestFile)

// layer is a source with its age.
type layer struct {
	merge.Source
	newest base.Commit
}

// repairer gathers layers from one directory.
type repairer struct {
	dir      *lenientDir
	keys     *base.Keys
	listing  *files.Listing
	state    *manifest.State               // nil if the manifest is lost
	named    map[base.FileNum]files.Stored // by the manifest
	settings base.Settings                 // zero until some are found

	layers   []layer // of two with the same age, the first is newer
	open     []vfs.Reader
	buffer   []byte                       // for salvaging tables
	values   map[base.FileNum]*wal.Values // nil for a file that is lost
	damaged  map[string]bool
	referred compaction.FileSet // by the tables so far
	// incomplete says that a whole file is lost, so those that no manifest names may have its data.
	incomplete bool
	report     Report
}

// Store repairs the store in src into dst, and changes nothing in src.
func Store(ctx context.Context, src string, dst newstore.Destination) (Report, error) {
	if err := dst.Check(); err != nil {
		return Report{}, err
	}
	dir, err := dst.FS.OpenDir(src)
	if err != nil {
		return Report{}, fmt.Errorf("sift: no store can be read at %s: %w", src, err)
	}
	defer dir.Close()
	// A writer's work in progress would look like damage.
	if err := dir.LockShared(); err != nil {
		return Report{}, err
	}
	r := &repairer{
		dir: &lenientDir{dir, map[string]bool{}}, keys: dst.Keys.Clone(),
		named: map[base.FileNum]files.Stored{}, values: map[base.FileNum]*wal.Values{}, damaged: map[string]bool{}, referred: compaction.FileSet{},
	}
	defer r.close()
	if err := r.readManifest(); err != nil {
		return Report{}, err
	}
	// Logs tell how much is in doubt. With no manifest all is, and tables tell which logs were flushed.
	steps := []func(context.Context) error{r.readLogs, r.readTables}
	if r.state == nil {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return Report{}, err
		}
	}
	if r.report.Keys, err = dst.Load(ctx, cmp.Or(r.settings, base.DefaultSettings), files.AccessOf(dir), r.newestValues); err != nil {
		return Report{}, err
	}
	for path := range r.dir.unreadable {
		r.markDamaged(path)
	}
	r.report.Damaged = slices.Sorted(maps.Keys(r.damaged))
	return r.report, nil
}

func (r *repairer) close() {
	for _, file := range r.open {
		_ = file.Close() // It was only read.
	}
}

func (r *repairer) markDamaged(path string) { r.damaged[filepath.Base(path)] = true }

func (r *repairer) suspectAllKeys() {
	r.incomplete, r.report.Suspect = true, append(r.report.Suspect, base.Range{})
}

func (r *repairer) path(kind base.FileKind, num base.FileNum) string {
	return files.PathOf(r.dir, kind, num)
}

func (r *repairer) readManifest() (err error) {
	if r.listing, err = files.List(r.dir); err != nil {
		return err
	}
	if err := r.listing.Unlock(r.keys); err != nil {
		return err
	}
	if r.listing.ReadSpareKeys(r.keys) != nil {
		r.markDamaged(base.KeysFile.Name(slices.Max(r.listing.Files[base.KeysFile])))
	}
	state, err := r.listing.State(r.keys)
	r.settings = state.Settings // Even a damaged manifest may start well.
	switch {
	case err != nil && !errors.Is(err, base.ErrCorrupt):
		return err
	case err == nil && len(r.dir.unreadable) == 0:
		r.state = &state
		for _, f := range files.DataFiles(state) {
			r.named[f.Num] = f
		}
	default:
		r.suspectAllKeys()
		if len(r.listing.Files[base.ManifestFile]) == 0 {
			r.markDamaged(missingManifest)
		}
		for _, num := range r.listing.Files[base.ManifestFile] {
			r.markDamaged(base.ManifestFile.Name(num))
		}
	}
	return nil
}
