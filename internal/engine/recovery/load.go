package recovery

import (
	"cmp"
	"errors"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/wal"
)

var errUnborn = errors.New("no store yet")

// State reads the manifest in force: the newest that was ever complete.
func (d *Directory) State() (manifest.State, error) {
	var damage error
	for _, num := range slices.Backward(d.Files[base.ManifestFile]) {
		path := d.PathOf(base.ManifestFile, num)
		state, started, err := manifest.Read(d.FS, path)
		if started {
			if err == nil {
				err = d.checkNotStale(path, state)
			}
			return state, err
		}
		damage = cmp.Or(damage, err)
	}
	unborn, err := d.unborn()
	if unborn {
		return manifest.State{}, errUnborn
	}
	return manifest.State{}, cmp.Or(err, damage, base.Corrupt(d.Path, 0, "the store's manifest is missing"))
}

// checkNotStale catches a manifest that has lost its last edits. A log is named before it
// is written to, so records in a newer one prove that something is missing.
func (d *Directory) checkNotStale(path string, state manifest.State) error {
	for _, num := range d.Files[base.LogFile] {
		if num <= state.Logs[len(state.Logs)-1].File {
			continue
		}
		if used, err := d.hasRecords(num); used || err != nil {
			return cmp.Or(err, base.Corrupt(path, 0, "the manifest is out of date: it does not name "+base.LogFile.Name(num)))
		}
	}
	return nil
}

// contents is what a store's files hold.
type contents struct {
	state    manifest.State
	tree     *files.Tree
	memtable *memtable.Memtable // the commits that only the logs have
}

// Hold opens every file that the manifest names, and changes none. It opens them all before
// it lets read have the logs, since a writer in another process may be about to remove them.
func (d *Directory) Hold(set *files.Set, read func(manifest.State, []vfs.Reader) error) (*files.Tree, error) {
	state, err := d.State()
	if err != nil {
		return nil, err
	}
	logs := make([]vfs.Reader, len(state.Logs))
	for i, log := range state.Logs {
		path := d.PathOf(base.LogFile, log.File)
		if logs[i], err = d.FS.Open(path); err != nil {
			return nil, files.Missing(path, err)
		}
		defer logs[i].Close()
	}
	tree, err := set.NewTree(state.Tables)
	if err != nil {
		return nil, err
	}
	if err := read(state, logs); err != nil {
		tree.Abandon()
		return nil, err
	}
	return tree, nil
}

func (d *Directory) load(set *files.Set) (c *contents, err error) {
	c = new(contents)
	c.tree, err = d.Hold(set, func(state manifest.State, logs []vfs.Reader) error {
		c.state, c.memtable = state, memtable.New(logs[0].Size()+logs[1].Size(), state.Flushed)
		return d.Replay(state, logs, func(r wal.Record) { c.memtable.Apply(r.Number, r.Payload, nil) })
	})
	return c, err
}

// Replay passes the commits in a state's open logs to apply.
func (d *Directory) Replay(state manifest.State, logs []vfs.Reader, apply func(wal.Record)) error {
	var files []*wal.File
	for i, log := range state.Logs {
		path := d.PathOf(base.LogFile, log.File)
		file, err := wal.Read(base.LogFile, path, logs[i])
		if err != nil {
			return err
		}
		if file.Identity != log.Identity {
			return base.Corrupt(path, 0, "not the log that the manifest names")
		}
		files = append(files, file)
	}
	_, err := wal.Replay(files, state.Flushed, func(r wal.Record) bool {
		valid := len(r.Payload) > 0 && batch.Valid(r.Payload)
		if valid {
			apply(r)
		}
		return valid
	})
	return err
}
