package compatibility

import (
	"fmt"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

func TestAPowerCutAtAnyStepOfTheUpgradeLosesNothing(t *testing.T) {
	forEach(t, stores, func(t *testing.T, f fixture) {
		before, after := f.history.live(), f.then(newWrites).history.live()
		var acknowledged atomic.Bool
		outcomes := map[bool]int{}
		cutPower(t, readFiles(t, f.path()), &acknowledged, func(dir string, opts sift.Options) {
			db := open(t, dir, opts)
			apply(t, db, newWrites)
			acknowledged.Store(true)
			ok(t, db.Flush())
			ok(t, db.Close())
		}, func(dir string, opts sift.Options, when string, acknowledged bool) {
			db, err := sift.Open(dir, opts)
			if err != nil {
				t.Fatalf("%s: %v", when, err)
			}
			defer db.Close()
			got := scan(t, db, sift.Range{})
			written := slices.EqualFunc(got, after, sameEntry)
			if !written && (acknowledged || !slices.EqualFunc(got, before, sameEntry)) {
				t.Fatalf("%s: the store has %d entries, and not the right ones", when, len(got))
			}
			if err := db.Verify(t.Context()); err != nil || db.Stats().Options != f.options {
				t.Fatalf("%s: %v, with options %+v", when, err, db.Stats().Options)
			}
			outcomes[written]++
		})
		if outcomes[false] == 0 || outcomes[true] == 0 {
			t.Errorf("%d cuts came before the write, and %d after", outcomes[false], outcomes[true])
		}
	})
}

// cutPower runs work on a simulated disk that holds files. It then gives check several things that
// a power cut could leave before each change to the disk, with what flag was at that moment.
func cutPower(t *testing.T, files map[string][]byte, flag *atomic.Bool,
	work func(dir string, opts sift.Options), check func(dir string, opts sift.Options, when string, flag bool),
) {
	const dir = "/store"
	on := func(disk *faultfs.FS) sift.Options {
		opts := sift.Options{MustExist: true}
		opts.SetEnv(engine.Env{FS: disk})
		return opts
	}
	disk := faultfs.New()
	ok(t, disk.Mkdir(dir, 0o755))
	for name, data := range files {
		ok(t, disk.Overwrite(path.Join(dir, name), data))
	}
	disk = disk.PowerCut(faultfs.Survival{Sectors: 1, Entries: 1}) // Now all of it is durable.
	type cut struct {
		flag  bool
		when  string
		image *faultfs.FS
	}
	var mu sync.Mutex
	var cuts []cut
	disk.Inject(func(op faultfs.Op) faultfs.Fault {
		mu.Lock()
		defer mu.Unlock()
		if op.Mutates() {
			cuts = append(cuts, cut{flag.Load(), fmt.Sprint("before ", op), disk.Kill()})
		}
		return faultfs.Fault{}
	})
	work(dir, on(disk))
	for i, c := range append(cuts, cut{flag.Load(), "at the end", disk}) {
		survivals := []faultfs.Survival{{}, {Sectors: 1, Entries: 1}, {Entries: 1}, {Sectors: 0.7, Entries: 0.5, Seed: uint64(i)}}
		if testing.Short() {
			survivals = survivals[i%len(survivals):][:1]
		}
		for _, survival := range survivals {
			check(dir, on(c.image.PowerCut(survival)), fmt.Sprintf("%s, with %+v", c.when, survival), c.flag)
		}
	}
}
