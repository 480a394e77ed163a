package files

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files/manifest"
)

// Catalog changes which files make up a store: first in the manifest, then for readers, and
// only then by discarding what is obsolete. It is safe for concurrent use.
type Catalog struct {
	dir      *Directory
	created  bool         // the store is new
	firstNew base.FileNum // no file that was found has this number or a greater one

	mu       sync.Mutex // held while an edit is written
	state    manifest.State
	tree     atomic.Pointer[Tree]
	manifest manifestWriter
}

// NewCatalog takes over a reference to the tree of the state's tables. The listing is that of the
// locked directory. If that holds no store, NewCatalog clears it and starts one.
func NewCatalog(dir *Directory, l *Listing, state manifest.State, tree *Tree) (*Catalog, error) {
	c := &Catalog{dir: dir, created: l.NoStore(), firstNew: dir.NextFile(), state: state, manifest: manifestWriter{dir: dir, keys: dir.Keys}}
	c.tree.Store(tree)
	tree.tables.discard = dir.Discard
	if c.created {
		return c, c.manifest.markNewStore(l)
	}
	c.manifest.newest = slices.Max(append([]base.FileNum{0}, l.Files[base.ManifestFile]...))
	named := map[base.FileNum]base.FileKind{}
	for _, f := range DataFiles(state) {
		named[f.Num] = f.Kind
	}
	for _, log := range state.History {
		if named[log.File] != "" {
			dir.share(base.LogFile.Name(log.File))
		}
		named[log.File] = base.LogFile
	}
	for kind, nums := range l.Files {
		for _, num := range nums {
			if named[num] != kind {
				c.manifest.outdated = append(c.manifest.outdated, kind.Name(num))
			}
		}
	}
	return c, nil
}

// Tree returns the current tree, whose files may close at any time.
func (c *Catalog) Tree() *Tree { return c.tree.Load() }

// RetainTree returns the current tree, which the caller must release.
func (c *Catalog) RetainTree() *Tree {
	for {
		// A tree whose last reference is gone has been replaced.
		tree := c.tree.Load()
		if refs := tree.refs.Load(); refs > 0 && tree.refs.CompareAndSwap(refs, refs+1) {
			return tree
		}
	}
}

// State returns what the manifest says.
func (c *Catalog) State() manifest.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

// ManifestBytes returns the size of the last manifest when it was new.
func (c *Catalog) ManifestBytes() int64 { return c.manifest.firstBytes.Load() }

// HistoryBytes returns the size of the kept logs.
func (c *Catalog) HistoryBytes() int64 { return c.Tree().historyBytes }

// Change fills in an edit, given the current tree. The edit starts with the current summary.
type Change func(edit *manifest.Edit, tree *Tree) error

// Install makes a change durable, and then lends the new tree to publish. newFiles says that the
// change names synced files which are new. After an error, discarding them is safe: either the
// manifest does not name them, or the store has failed and removes nothing.
func (c *Catalog) Install(newFiles bool, change Change, publish func(*Tree)) error {
	return c.install(newFiles, change, nil, publish)
}

// install is Install, under new keys unless those are nil.
func (c *Catalog) install(newFiles bool, change Change, newKeys *base.Keys, publish func(*Tree)) error {
	if newFiles {
		// Sync the directory first, or a power cut could leave the manifest naming a missing file.
		if err := c.dir.Sync(); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.dir.Health.Err(); err != nil && !c.manifest.rescuing {
		return err
	}
	old, edit := c.Tree(), &manifest.Edit{Summary: c.state.Summary}
	if err := change(edit, old); err != nil {
		return err
	}
	edit.NextFile = c.dir.NextFile()
	obsolete, err := c.keepLogs(edit)
	if err != nil {
		return err
	}
	followed := edit.FollowTables(&c.state)
	state, ok := c.state.Apply(edit)
	if !ok || !followed {
		return c.dir.Health.Fail(errors.New("an edit does not fit the manifest"))
	}
	tree, err := old.tables.OpenState(&state)
	if err != nil {
		return err
	}
	for _, f := range edit.AddedValues {
		if f.Log && slices.Contains(c.state.Logs, manifest.Log{File: f.File, Identity: f.Identity}) {
			c.dir.share(f.Name())
		}
	}
	if err := c.manifest.write(edit, state, newKeys); err != nil {
		tree.Release()
		return err
	}
	tree.warmNew(old)
	c.state = state
	c.tree.Store(tree)
	publish(tree)
	old.Release()
	for _, log := range obsolete {
		c.dir.Discard(base.LogFile.Name(log.File), nil)
	}
	return nil
}

// ForgetEdits starts a new manifest, so that no key is left in the edits of the past.
func (c *Catalog) ForgetEdits() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.manifest.file == nil {
		return base.ErrClosed
	}
	if err := c.dir.Health.Err(); err != nil {
		return err
	}
	return c.manifest.replace(c.state, c.manifest.keys)
}

// CheckFiles fails the store if a file that the manifest names is gone, or the manifest itself.
func (c *Catalog) CheckFiles() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.manifest.file == nil || c.dir.Health.Err() != nil {
		return c.dir.Health.Err()
	}
	if err := c.manifest.file.Check(); err != nil {
		return c.dir.Health.Fail(err)
	}
	l, err := List(c.dir)
	if err != nil {
		return nil // Nothing is known, and a shortage of descriptors must not fail the store.
	}
	if err := c.manifest.checkAlone(l); err != nil {
		return c.dir.Health.Fail(err)
	}
	for _, f := range c.Tree().held {
		if !l.has(f.Kind, f.Num) {
			return c.dir.Health.Fail(&fs.PathError{Op: "check", Path: f.Path, Err: vfs.ErrGone})
		}
	}
	return nil
}

// Rescue lets save install an edit in a store that has lost a log or its manifest, whose
// contents are still in memory. It does nothing if a table or value file is gone too, if all the store's files
// are, or if another store's manifest has come.
func (c *Catalog) Rescue(save func() error) error {
	c.mu.Lock()
	rescuable := c.rescuable()
	c.manifest.rescuing = rescuable
	c.mu.Unlock()
	if !rescuable {
		return vfs.ErrGone
	}
	err := save()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.manifest.rescuing = false
	return err
}

func (c *Catalog) rescuable() bool {
	l, err := List(c.dir)
	if err != nil || c.manifest.file == nil {
		return false
	}
	someLeft := l.has(base.ManifestFile, c.manifest.file.Num)
	for _, f := range c.Tree().held {
		if l.has(f.Kind, f.Num) {
			someLeft = true
		} else if !f.LiveLog {
			return false
		}
	}
	return someLeft && c.manifest.checkAlone(l) == nil
}

// VerifyManifest rereads the manifest being written, if any. Unlike a later Open, it knows
// what the last edit was, so it can tell a damaged one from a torn one.
func (c *Catalog) VerifyManifest() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.manifest.file == nil || c.dir.Health.Err() != nil {
		return nil
	}
	num := c.manifest.file.Num
	stored, _, err := readManifest(c.dir, c.dir.Keys, num)
	if err == nil && !bytes.Equal(stored.Edit().Encode(), c.state.Edit().Encode()) {
		return base.Corrupt(PathOf(c.dir, base.ManifestFile, num), 0, "the last edit is missing or damaged")
	}
	return err
}

// Close ends all removal, and lets go of the manifest and the tree.
func (c *Catalog) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dir.Freeze()
	c.Tree().Release()
	return c.manifest.close()
}

// Undo removes the files of an Open that failed, once they are closed. Any that stay are harmless:
// the next Open either finds them a whole store with the same contents, or removes them.
func (c *Catalog) Undo() {
	switch l, err := List(c.dir); {
	case err != nil || c.manifest.checkAlone(l) != nil:
	case errors.Is(c.dir.Health.Err(), vfs.ErrGone) && !l.has(base.ManifestFile, c.manifest.unfinished):
		// Whoever took the new manifest away may put it back.
	case c.created:
		_ = l.RemoveNewStore()
	default:
		_ = l.removeFrom(c.firstNew)
	}
}
