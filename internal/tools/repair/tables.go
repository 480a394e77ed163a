package repair

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/sstable"
)

// tableFile is a table on disk. It goes by its identity, since its name may be wrong.
type tableFile struct {
	vfs.Reader
	path     string
	identity base.Identity
	salvaged *sstable.Salvaged // nil until it is needed
}

func (r *repairer) readTables(ctx context.Context) error {
	var named []*compaction.Table
	if r.state != nil {
		named = r.state.Tables
	}
	files, err := r.openTables()
	if err != nil {
		return err
	}
	byIdentity := map[base.Identity]*tableFile{}
	for _, f := range files {
		byIdentity[f.identity] = f
	}
	for _, tables := range compaction.Runs(named) {
		source := new(run)
		for _, t := range tables {
			if err := r.addNamed(ctx, source, t, byIdentity[t.Identity]); err != nil {
				return err
			}
		}
		r.layers = append(r.layers, layer{source, base.Commit(tables.ID())})
	}
	r.report.Suspect = base.Union(r.report.Suspect)
	for _, f := range slices.Backward(files) {
		if r.incomplete && f.salvaged == nil {
			if err := r.addOrphan(ctx, f); err != nil {
				return err
			}
		}
	}
	return nil
}

// openTables opens every table whose identity can be had, from the file or the manifest.
func (r *repairer) openTables() (files []*tableFile, err error) {
	for _, num := range r.listing.Files[base.TableFile] {
		f := &tableFile{path: r.path(base.TableFile, num)}
		if f.Reader, err = r.dir.Map(base.TableFile.Name(num)); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		r.open = append(r.open, f.Reader)
		f.identity, err = sstable.Identify(f.Reader, f.path)
		if named := r.named[num]; named.Kind == base.TableFile && errors.Is(err, base.ErrCorrupt) {
			f.identity, err = named.Identity, nil
		}
		switch {
		case err == nil:
			files = append(files, f)
		case !errors.Is(err, base.ErrCorrupt):
			return nil, err
		case r.state == nil:
			r.markDamaged(f.path)
		}
	}
	return files, nil
}

func (r *repairer) salvage(ctx context.Context, f *tableFile) (err error) {
	if err := ctx.Err(); err != nil || f.salvaged != nil {
		return err
	}
	if f.salvaged, err = sstable.Salvage(f.Reader, f.path, f.identity, r.keys, &r.buffer); err != nil {
		return err
	}
	if f.salvaged.Damaged {
		r.markDamaged(f.path)
	}
	if props := f.salvaged.Props; props != nil {
		for file := range props.References.All() {
			r.referred[file] = true
		}
	}
	r.report.Tables++
	r.report.Blocks += f.salvaged.Blocks
	return nil
}

// addNamed adds a table that the manifest names to its run. f is nil if it is missing.
func (r *repairer) addNamed(ctx context.Context, source *run, t *compaction.Table, f *tableFile) error {
	if path := r.path(base.TableFile, t.File); f == nil || f.path != path {
		r.markDamaged(path)
	}
	if f == nil {
		r.incomplete, r.report.Suspect = true, append(r.report.Suspect, t.Bounds)
		return nil
	}
	if err := r.salvage(ctx, f); err != nil {
		return err
	}
	source.add(f.salvaged, t.Bounds)
	r.report.Suspect = f.salvaged.Lost(&t.Props).AppendClipped(r.report.Suspect, t.Bounds)
	return nil
}

// addOrphan adds a table that no manifest names. It may be obsolete, so it counts only where
// keys are in doubt already.
func (r *repairer) addOrphan(ctx context.Context, f *tableFile) error {
	if err := r.salvage(ctx, f); err != nil {
		return err
	}
	source := new(run)
	for _, keys := range r.report.Suspect {
		source.add(f.salvaged, keys)
	}
	r.layers = append(r.layers, layer{source, f.salvaged.Commit})
	if props := f.salvaged.Props; props != nil && r.settings == (base.Settings{}) {
		// A table's bits and compression may be its own, and not the store's.
		r.settings = base.DefaultSettings
		r.settings.Filter, r.settings.PrefixBytes = props.Format.Filter, props.Format.PrefixBytes
	}
	return nil
}
