package backup

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/engine"
)

// archive takes checkpoints of stores that have one key, and copies each over the last as a
// backup tool would, skipping the files whose names it has.
type archive struct {
	t        *testing.T
	opts     sift.Options
	setClock func(ahead time.Duration)
	copies   string
	version  int
	// unordered says that nothing but the clock could tell which checkpoint is the latest.
	unordered bool
}

func (a *archive) open(dir string, readOnly bool) *sift.DB {
	opts := a.opts
	opts.ReadOnly = readOnly
	return open(a.t, dir, opts)
}

func (a *archive) put(db *sift.DB) {
	a.version++
	ok(a.t, db.Put(key(0), key(a.version)))
}

func (a *archive) checkpoint(db *sift.DB) (dir string) {
	t := a.t
	t.Helper()
	dir = t.TempDir()
	a.setClock(time.Hour)
	ok(t, db.Checkpoint(t.Context(), dir))
	a.setClock(0)
	entries, err := os.ReadDir(dir)
	ok(t, err)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		ok(t, err)
		target := filepath.Join(a.copies, entry.Name())
		if old, err := os.ReadFile(target); err != nil {
			ok(t, os.WriteFile(target, data, 0o600))
		} else if !bytes.Equal(old, data) {
			t.Fatalf("two files are called %s", entry.Name())
		}
	}
	if !a.unordered {
		contents(t, db).check(t, verifiedContents(t, a.copies, a.opts))
	}
	return dir
}

// histories are ways to come by three checkpoints. Those that branch have no order but the clock's.
var histories = []struct {
	name              string
	reopens, branches bool
	run               func(*archive)
}{
	{name: "one writer", run: func(a *archive) {
		db := a.open(a.t.TempDir(), false)
		for range 3 {
			a.put(db)
			a.checkpoint(db)
			ok(a.t, db.Flush())
		}
	}},
	{name: "readers beside a writer", run: func(a *archive) {
		src := a.t.TempDir()
		db := a.open(src, false)
		for range 3 {
			a.put(db)
			a.checkpoint(a.open(src, true))
		}
	}},
	{name: "reopened", reopens: true, run: func(a *archive) {
		src := a.t.TempDir()
		for range 3 {
			db := a.open(src, false)
			a.put(db)
			a.checkpoint(db)
			a.put(db)
			ok(a.t, db.Close())
			a.checkpoint(a.open(src, true))
		}
	}},
	{name: "diverged copies", branches: true, run: func(a *archive) {
		db := a.open(a.t.TempDir(), false)
		a.put(db)
		common := a.checkpoint(db)
		for range 2 {
			dir := a.t.TempDir()
			ok(a.t, os.CopyFS(dir, os.DirFS(common)))
			copied := a.open(dir, false)
			a.put(copied)
			ok(a.t, copied.Flush())
			a.checkpoint(copied)
		}
		a.put(db)
		a.checkpoint(db)
	}},
	{name: "restored", branches: true, run: func(a *archive) {
		db := a.open(a.t.TempDir(), false)
		for range 3 {
			a.put(db)
			dir := a.t.TempDir()
			ok(a.t, a.opts.Restore(a.t.Context(), dir, bytes.NewReader(streamOf(a.t, db))))
			a.checkpoint(a.open(dir, true))
		}
	}},
}

func TestFilesThatDifferNeverShareAName(t *testing.T) {
	for _, history := range histories {
		for _, clock := range []string{"right", "frozen", "set back"} {
			test := func(t *testing.T) {
				var skew atomic.Int64
				a := &archive{t: t, copies: t.TempDir(), setClock: func(time.Duration) {}}
				a.opts.SetEnv(engine.Env{ClockSkew: func() time.Duration { return time.Duration(skew.Load()) }})
				switch clock {
				case "frozen":
					a.unordered = history.branches
				case "set back": // Each checkpoint is an hour late, and then the clock returns to where it started.
					a.unordered = history.branches || history.reopens
					a.setClock = func(ahead time.Duration) { skew.Store(int64(ahead)) }
				}
				history.run(a)
			}
			t.Run(fmt.Sprintf("%s/%s", history.name, clock), func(t *testing.T) {
				if clock == "right" {
					test(t)
				} else {
					synctest.Test(t, test)
				}
			})
		}
	}
}
