package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// scene is a disk on which a tool makes "/dst" from "/src". "/other" is somebody else's store.
type scene struct {
	*disk
	want, other model
	// theirs is the files that the tool must leave as they are.
	theirs map[string][]byte
	// late says that the outsider came after the tool began its last look at the new store.
	late bool
}

// give notes that the files in a directory are somebody else's.
func (s *scene) give(dir string) { maps.Copy(s.theirs, s.filesIn(dir)) }

// owns reports whether a whole directory is somebody else's.
func (s *scene) owns(dir string) bool {
	_, found := s.theirs[path.Join(dir, vfs.LockName)]
	return found
}

// interference is what an outsider does at one step. It may find nothing to act on.
type interference struct {
	name string
	do   func(*scene)
}

var acts = map[string]func(s *scene, target string) error{
	"removed":             func(s *scene, target string) error { return s.RemoveAll(target) },
	"renamed":             func(s *scene, target string) error { return s.Rename(target, target+".aside") },
	"replaced by a copy":  func(s *scene, target string) error { return s.ReplaceByCopy(target) },
	"made unreadable":     func(s *scene, target string) error { return s.Chmod(target, 0) },
	"made read-only":      func(s *scene, target string) error { return s.Chmod(target, 0o500) },
	"replaced by another": (*scene).replaceByAnother,
}

func interferences() []interference {
	all := []interference{
		{"a note is put in /dst", func(s *scene) {
			if s.Overwrite("/dst/note", []byte("mine")) == nil {
				s.theirs["/dst/note"] = []byte("mine")
			}
		}},
		{"a store is copied into /dst", func(s *scene) {
			for name, data := range s.filesIn("/other") {
				if name = "/dst/" + path.Base(name); path.Base(name) != vfs.LockName && s.Overwrite(name, data) == nil {
					s.theirs[name] = data
				}
			}
		}},
		{"descriptors run out", func(s *scene) { s.SetDescriptorLimit(s.OpenDescriptors()) }},
		{"the disk fills", func(s *scene) { s.SetCapacity(s.UsedBytes()) }},
	}
	for _, dir := range []string{"/dst", "/src"} {
		all = append(all, interference{dir + " is swapped for a store", func(s *scene) {
			_ = s.Rename(dir, dir+".aside")
			ok(s.t, s.Rename("/other", dir))
			clear(s.theirs)
			s.give(dir)
		}})
		for _, extension := range []string{"", ".sst", ".log", ".manifest", ".partial", ".lock"} {
			for _, verb := range slices.Sorted(maps.Keys(acts)) {
				all = append(all, interference{fmt.Sprintf("%s%s is %s", dir, strings.Replace(extension, ".", "/*.", 1), verb), func(s *scene) {
					if extension == "" {
						_ = acts[verb](s, dir)
					} else if names := s.named(dir, extension); len(names) > 0 {
						_ = acts[verb](s, names[len(names)-1])
					}
				}})
			}
		}
	}
	return all
}

// replaceByAnother puts a file of the other store in a file's place, or an empty directory in a directory's.
func (s *scene) replaceByAnother(target string) error {
	if err := s.RemoveAll(target); err != nil {
		return err
	}
	if path.Ext(target) == "" {
		return s.Rename("/empty", target)
	}
	return s.Overwrite(target, s.Files()[append(s.named("/other", path.Ext(target)), "")[0]])
}

// smallScene returns a disk whose source has two tables and a log, so that every step can be tried.
func smallScene(t *testing.T) (image *faultfs.FS, want, other model) {
	d := newDisk(t)
	d.mkdir("/empty")
	want, other = model{}, model{}
	db := open(t, "/other", d.options())
	other.write(t, db, seeded(1), 10)
	ok(t, db.Close())
	db = open(t, "/src", d.with(sift.Options{Compaction: sift.Tiered}))
	want.write(t, db, seeded(2), 150)
	ok(t, db.Compact(t.Context(), sift.Range{}))
	ok(t, db.Close())
	db = open(t, "/src", d.options())
	want.write(t, db, seeded(3), 5)
	return d.Kill(), want, other
}

// run runs the tool with the interference before its nth operation, and returns that operation, if it came.
func (s *scene) run(t *testing.T, tool string, in interference, nth int) (struck *faultfs.Op, report sift.RepairReport, err error) {
	db, err := sift.Open("/src", s.with(sift.Options{ReadOnly: true}))
	ok(t, err)
	defer db.Close()
	run := makerOf(t, strings.Fields(tool)[0], db, "/src", s.options())
	handles, count, renamed := s.OpenHandles(), 0, false
	var mu sync.Mutex
	s.Inject(func(op faultfs.Op) (fault faultfs.Fault) {
		mu.Lock()
		defer mu.Unlock()
		if count++; count == nth {
			struck = &op
			in.do(s)
		}
		renamed = renamed || op.Kind == faultfs.Rename
		s.late = s.late || struck == nil && renamed && op.Kind == faultfs.OpenDir
		if op.Kind == faultfs.Link && tool == "Checkpoint without links" {
			fault.Err = faultfs.ErrInjected
		}
		return fault
	})
	if tool == "Repair" {
		report, err = s.options().Repair(t.Context(), "/src", "/dst")
	} else {
		err = run(t.Context(), "/dst")
	}
	s.Inject(nil)
	if s.OpenHandles() != handles {
		t.Error("a file was left open")
	}
	return struck, report, err
}

// judge returns what is wrong with the outcome of a run, if anything.
func (s *scene) judge(tool string, in interference, report sift.RepairReport, outcome error) string {
	s.SetUser(0, 0)
	s.SetCapacity(-1)
	s.SetDescriptorLimit(-1)
	files := s.Files()
	for name, data := range s.theirs {
		if now, found := files[name]; !found || !bytes.Equal(now, data) {
			return name + " was changed or removed"
		}
	}
	for name := range files {
		if _, theirs := s.theirs[name]; !theirs && s.owns(path.Dir(name)) {
			return name + " was put in another store"
		}
	}
	atSource := strings.HasPrefix(in.name, "/src")
	sharesMode := tool == "Checkpoint" && in.name == "/src/*.sst is made unreadable" // as a link does
	if outcome != nil && atSource && tool != "Repair" && !sharesMode {
		return "which its open source did not call for"
	}
	if outcome == nil && s.late && strings.Contains(in.name, "/dst") {
		return "" // It might as well have come after the call.
	}
	for _, dir := range []string{"/dst", "/dst.aside"} {
		promised := outcome == nil && dir == "/dst"
		db, err := sift.Open(dir, s.with(sift.Options{ReadOnly: true}))
		if err != nil {
			if promised || !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, sift.ErrInvalid) {
				return err.Error()
			}
			continue
		}
		err, got := db.Verify(s.t.Context()), contents(s.t, db)
		if err = errors.Join(err, db.Close()); err != nil {
			return err.Error()
		}
		wrong := slices.DeleteFunc(s.want.differences(got), func(key string) bool { return atSource && suspects(report, key) })
		mayBeOther := !promised || tool == "Repair" && in.name == "/src is swapped for a store"
		if len(wrong) > 0 && (!mayBeOther || !maps.Equal(got, s.other)) {
			return fmt.Sprintf("%s has %d wrong keys", dir, len(wrong))
		}
	}
	return ""
}

func TestAnOutsiderNeverMakesAToolLieOrDoHarm(t *testing.T) {
	image, want, other := smallScene(t)
	for _, tool := range append(tools, "Checkpoint without links") {
		t.Run(tool, func(t *testing.T) {
			runs, failures := 0, 0
			for i, in := range interferences() {
				step := slowStride()
				for nth := 1 + i%step; ; nth += step {
					s := &scene{&disk{image.Kill(), t}, want, other, map[string][]byte{}, false}
					if s.give("/other"); (nth/step+i)%2 == 0 {
						s.mkdir("/dst")
					}
					op, report, err := s.run(t, tool, in, nth)
					if op == nil {
						break
					}
					if problem := s.judge(tool, in, report, err); problem != "" {
						t.Errorf("%s before operation %d, %v: after %v, %s", in.name, nth, op, err, problem)
						break
					}
					if runs++; err != nil {
						failures++
					}
				}
			}
			if t.Logf("%d runs, of which %d failed", runs, failures); failures == 0 || failures == runs {
				t.Error("the sweep proves too little")
			}
		})
	}
}
