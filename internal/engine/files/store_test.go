package files

import (
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine/files/manifest"
)

var injected = faultfs.Fault{Err: faultfs.ErrInjected}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got %v, want %v", err, target)
		}
	}
}

func list(t *testing.T, disk *faultfs.FS) *Listing {
	t.Helper()
	dir, err := disk.OpenDir("/")
	must(t, err)
	l, err := List(dir)
	must(t, err)
	return l
}

func stateOf(t *testing.T, disk *faultfs.FS) manifest.State {
	t.Helper()
	state, err := list(t, disk).State(nil)
	must(t, err)
	return state
}

// store is a catalog in the root of a simulated disk. Its tables and logs hold nothing.
type store struct {
	*Catalog
	t    *testing.T
	disk *faultfs.FS
}

func open(t *testing.T, disk *faultfs.FS) store {
	t.Helper()
	l, state := list(t, disk), manifest.State{Summary: manifest.Summary{Settings: base.DefaultSettings}}
	if !l.NoStore() {
		state = stateOf(t, disk)
	}
	tree, err := NewTables(l.Dir, nil, nil).NewTree(state.Tables)
	must(t, err)
	c, err := NewCatalog(NewDirectory(l.Dir, nil, base.NewClock(nil), l.NextFile(), l.Access().File), l, state, tree)
	must(t, err)
	return store{c, t, disk}
}

const fileBytes = 100

func (s store) newFile(kind base.FileKind) base.FileNum {
	s.t.Helper()
	file, err := s.dir.New(kind)
	must(s.t, err)
	_, err = file.Write(make([]byte, fileBytes))
	must(s.t, err, file.Sync(), file.Close())
	return file.Num
}

// replaceTables makes a new table the only one, and counts the edit in Flushed.
func (s store) replaceTables() error {
	table := &compaction.Table{Run: 1, File: s.newFile(base.TableFile), FileBytes: fileBytes}
	table.Props.Format = base.DefaultSettings.TableFormat
	logs := s.State().Logs
	for len(logs) < 2 {
		logs = append(logs, manifest.Log{File: s.newFile(base.LogFile)})
	}
	return s.Install(true, func(edit *manifest.Edit, tree *Tree) error {
		edit.Removed, edit.Added, edit.Logs = tree.Tables, []*compaction.Table{table}, logs
		edit.Flushed++
		return nil
	}, func(*Tree) {})
}

// newStore has had one edit.
func newStore(t *testing.T) store {
	s := open(t, faultfs.New())
	must(t, s.replaceTables())
	return s
}

func (s store) count(kind base.FileKind) int { return len(list(s.t, s.disk).Files[kind]) }

func (s store) newest(kind base.FileKind) string {
	return "/" + kind.Name(slices.Max(list(s.t, s.disk).Files[kind]))
}

// atEveryChange calls check with the power cuts that could come before each change to the disk.
func atEveryChange(disk *faultfs.FS, check func(image *faultfs.FS)) {
	disk.Inject(func(op faultfs.Op) faultfs.Fault {
		for seed := uint64(0); op.Mutates() && seed < 32; seed++ {
			check(disk.PowerCut(faultfs.Survival{Sectors: float64(seed % 2), Entries: 0.5, Seed: seed}))
		}
		return faultfs.Fault{}
	})
}

// wantWholeOrNone checks that a disk has no store, or every file of one.
func wantWholeOrNone(t *testing.T) func(*faultfs.FS) {
	return func(disk *faultfs.FS) {
		l := list(t, disk)
		state, err := l.State(nil)
		if errors.Is(err, fs.ErrNotExist) {
			return
		}
		must(t, err)
		for _, f := range DataFiles(state) {
			if !l.has(f.Kind, f.Num) {
				t.Fatalf("%s is missing", f.Name())
			}
		}
	}
}

func (s store) access(name string) vfs.Access {
	a, err := s.dir.Access(name[1:])
	must(s.t, err)
	return a
}
