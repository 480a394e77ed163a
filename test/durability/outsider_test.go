package durability

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// meddling is what another program does to a store's directory, or to one of its files.
type meddling struct {
	name     string
	act      func(m *meddler) error
	undo     func(image disk, target string) error // nil if there is no way back
	destroys bool                                  // what the target held
}

const (
	aside     = "/aside"
	removed   = "removed"
	renamed   = "renamed"
	woundBack = "replaced by an older copy"
)

var meddlings = []meddling{
	{name: removed, destroys: true, act: func(m *meddler) error { return m.RemoveAll(m.target) }},
	{
		name: renamed, act: func(m *meddler) error { return m.Rename(m.target, aside) },
		undo: func(image disk, target string) error { return image.Rename(aside, target) },
	},
	{name: "replaced by a copy", act: func(m *meddler) error { return m.ReplaceByCopy(m.target) }},
	{name: woundBack, destroys: true, act: func(m *meddler) error { return m.replace(m.older) }},
	{name: "replaced by another store's", destroys: true, act: func(m *meddler) error { return m.replace(m.another) }},
	chmodTo(0), chmodTo(0o555),
}

func chmodTo(mode fs.FileMode) meddling {
	return meddling{
		name: fmt.Sprintf("given mode %04o", mode), act: func(m *meddler) error { return m.Chmod(m.target, mode) },
		undo: func(image disk, target string) error {
			if path.Ext(target) == ".partial" && len(image.paths("*.manifest")) > 0 { // It may have got its name.
				manifests := image.paths("*.manifest")
				must(image.t, image.Chmod(manifests[len(manifests)-1], 0o755))
			}
			return image.Chmod(target, 0o755)
		},
	}
}

// meddler is one run with one meddling.
type meddler struct {
	*disturbed
	meddling
	target         string
	older, another map[string][]byte // the store's files of a few steps ago, and another store's
	left           map[string][]byte // what the meddling left at the store's path
}

// replace puts files in the target's place: all for the directory, or else the one most like it.
func (m *meddler) replace(files map[string][]byte) error {
	if m.target != m.dir {
		name := m.target
		for _, other := range slices.Sorted(maps.Keys(files)) {
			if _, ok := files[name]; !ok && path.Ext(other) == path.Ext(name) {
				name = other
			}
		}
		return errors.Join(m.Overwrite(aside, files[name]), m.Rename(aside, m.target))
	}
	err := m.Rename("/empty", m.dir)
	for name, data := range files {
		err = errors.Join(err, m.Overwrite(name, data))
	}
	return err
}

// own returns the files at the store's path.
func (d disk) own() map[string][]byte {
	files := d.Files()
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return path.Dir(name) != d.dir })
	return files
}

// meddle strikes the directory (0) or one of its files, as pick says, given how many there are
// to pick from. It returns how many images it checked.
func meddle(t *testing.T, at moment, how meddling, another map[string][]byte, pick func(targets int) int) (images int, struck bool) {
	m, d := &meddler{meddling: how, another: another}, newDisk(t)
	must(t, d.Mkdir("/empty", fs.ModePerm))
	var past []map[string][]byte
	m.disturbed = brief.disturbedAt(d, at, func() {
		targets := append([]string{d.dir}, d.paths("*")...)
		if i := pick(len(targets)); len(targets) > 1 && i < len(targets) {
			if m.target = targets[i]; len(past) > 0 {
				m.older = past[max(len(past)-3, 0)]
			}
			if how.act(m) != nil {
				m.target = "" // The store has just removed it.
			}
			m.left = d.own()
		}
	})
	defer m.abandon()
	m.script = slices.Clone(m.script)
	for i, s := range m.script {
		m.script[i] = func(r *run) error {
			files := d.own()
			m.mu.Lock()
			past = append(past, files)
			m.mu.Unlock()
			return s(r)
		}
	}
	if struck, _ := m.playUntilStruck(); !struck || m.target == "" {
		return 0, false
	}
	return m.judge(), true
}

func (m *meddler) String() string {
	return fmt.Sprint(path.Base(m.target), " was ", m.name, " ", m.at)
}

func (m *meddler) judge() (images int) {
	// A log of a creation that failed, once it is put back, looks like what is left of a lost store.
	mayRefuse := m.destroys || m.name == renamed && m.steps == 1 && m.db == nil && path.Ext(m.target) == ".log"
	// Nothing can show that a log has been wound back, until its writer looks.
	if path.Ext(m.target) != ".log" || m.name != woundBack {
		images += m.checkImages("at once", mayRefuse)
	}
	if m.db == nil && m.target != m.dir {
		if err := m.do((*run).open); errors.Is(err, errNotAllowed) {
			m.t.Fatalf("%v: %v", m, err)
		}
		m.script = repeat(2, (*run).write, (*run).flush)
	}
	if m.db != nil {
		m.writeSynced()
		m.playOn(5, func(error) {})
	}
	if m.db != nil {
		m.writeSynced()
		if _, err := wrongAnswer(m.db, m.current(), m.keys, sift.ErrCorrupt); err != nil {
			m.t.Fatalf("%v: %v", m, err)
		}
		// A table that is replaced is damaged, which only reading it shows.
		if m.do((*run).close) == nil && (m.name == removed || path.Ext(m.target) != ".sst") {
			if mayRefuse = false; m.target == m.dir && m.undo == nil {
				m.t.Fatalf("%v: Close gave no error", m)
			}
		}
	}
	if n := m.OpenHandles(); n > 0 {
		m.t.Fatalf("%v: %d files were left open", m, n)
	}
	if m.target == m.dir && m.undo == nil && !sameFiles(m.left, m.own()) {
		m.t.Fatalf("%v: the store touched a directory that it had not opened", m)
	}
	return images + m.checkImages("once closed", mayRefuse)
}

// writeSynced checks that a write which is acknowledged is in a file that has a name.
func (m *meddler) writeSynced() {
	put := m.put(m.keys[0])
	if m.ledger.write(m.db, false, put) != nil {
		return
	}
	for _, data := range m.Files() {
		if bytes.Contains(data, []byte(put.value)) {
			return
		}
	}
	m.t.Fatalf("%v: a synced write went into a file that is gone", m)
}

// checkImages recovers from a kill and from a power cut, once the meddling is undone.
func (m *meddler) checkImages(when string, mayRefuse bool) (images int) {
	if m.target == m.dir && m.destroys {
		return 0 // What is at the path is not the store.
	}
	p := m.crashPoint(fmt.Sprint(when, ", after ", m))
	holdsData := !slices.Contains([]string{vfs.LockName, base.ReserveName}, path.Base(m.target))
	if m.undo != nil {
		if err := m.undo(p.image, m.target); err != nil && !errors.Is(err, fs.ErrNotExist) {
			m.t.Fatal(err)
		}
	}
	for _, image := range []disk{p.image.powerCut(randomSurvival(m.at.n)), p.image} {
		_, err := image.recoverTo(p.afterPowerCut(), tiny)
		if excused := mayRefuse && holdsData && errors.Is(err, sift.ErrCorrupt); err != nil && !excused {
			m.t.Fatalf("%s: %v", p.when, err)
		}
		images++
	}
	return images
}

func TestNoMeddlingGivesAWrongOrOlderStore(t *testing.T) {
	t.Parallel()
	for i, how := range meddlings {
		inBubble(t, how.name, func(t *testing.T) {
			_, another := newSpecimen(t, sift.Options{})
			rng, cases, images := rand.New(rand.NewPCG(*seedFlag, uint64(i))), 0, 0
			try := func(at moment, pick func(int) int) bool {
				checked, struck := meddle(t, at, how, another.own(), pick)
				if struck {
					cases, images = cases+1, images+checked
				}
				return struck
			}
			for _, at := range brief.moments(t) {
				if at.inStep {
					try(at, rng.IntN)
					try(at, func(targets int) int { return max(targets-3-rng.IntN(2), 0) }) // The newest files.
					continue
				}
				for target := 0; try(at, func(int) int { return target }); target++ {
				}
			}
			t.Logf("%d cases, %d images", cases, images)
		})
	}
}
