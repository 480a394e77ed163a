package backup

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// maker makes a store in dst.
type maker func(ctx context.Context, dst string) error

// forEachMaker runs a test for each of the tools that make a store, with a source in dir.
func forEachMaker(t *testing.T, dir func(*testing.T) string, test func(*testing.T, maker, model)) {
	for _, name := range []string{"Checkpoint", "Restore", "Repair"} {
		t.Run(name, func(t *testing.T) {
			src := dir(t)
			writer, want := layered(t, src, sift.Options{NoSync: true}, 1)
			// A checkpoint gets tables to link, one that Close may replace, and a memtable.
			ok(t, writer.Compact(t.Context(), sift.Range{}))
			want.deleteRange(t, writer, sift.Range{End: key(20)})
			want.put(t, writer, sift.Entry{Key: key(10)})
			db := open(t, src, sift.Options{ReadOnly: true})
			stream := streamOf(t, db)
			run := db.Checkpoint
			switch name {
			case "Restore":
				run = func(ctx context.Context, dst string) error { return sift.Restore(ctx, dst, bytes.NewReader(stream)) }
			case "Repair":
				run = func(ctx context.Context, dst string) error {
					_, err := sift.Repair(ctx, src, dst)
					return err
				}
			}
			ok(t, writer.Close()) // So that all file operations are the tool's.
			test(t, run, want)
		})
	}
}

// onSimulatedDisk runs a test for each maker, with a destination that is missing and one that is empty.
func onSimulatedDisk(t *testing.T, test func(t *testing.T, d *disk, run maker, want model, fresh func() string)) {
	for _, exists := range []bool{false, true} {
		t.Run(fmt.Sprintf("exists=%v", exists), func(t *testing.T) {
			var d *disk
			forEachMaker(t, func(t *testing.T) string {
				d = newDisk(t)
				return d.path("src")
			}, func(t *testing.T, run maker, want model) {
				n := 0
				test(t, d, run, want, func() string {
					n++
					parent := d.path(fmt.Sprint("parent", n))
					dst := parent + "/dst"
					ok(t, d.Mkdir(parent))
					if exists {
						ok(t, d.Mkdir(dst))
					}
					ok(t, d.SyncDir(parent))
					ok(t, d.SyncDir(d.root))
					return dst
				})
			})
		})
	}
}

// wholeOrNone reports whether dst holds the store, and fails unless it is otherwise empty.
func (d *disk) wholeOrNone(dst string, want model) bool {
	d.t.Helper()
	if names, _ := d.List(dst); len(names) == 0 {
		return false
	}
	want.check(d.t, verifiedContents(d.t, dst))
	return true
}

// cutPowerAtEachChange returns an injector that takes images before it asks next.
func (d *disk) cutPowerAtEachChange(images *[]*faultfs.FS, next faultfs.Injector) faultfs.Injector {
	var mu sync.Mutex
	files := d.FS
	return func(op faultfs.Op) faultfs.Fault {
		mu.Lock()
		defer mu.Unlock()
		if op.Mutates() {
			for _, chance := range [][2]float64{{0, 0}, {0, 1}, {0.5, 0.5}, {0, 0.7}} {
				*images = append(*images, files.PowerCut(faultfs.Survival{Sectors: chance[0], Entries: chance[1], Seed: uint64(len(*images))}))
			}
		}
		return next(op)
	}
}

func TestAPowerCutLeavesAWholeStoreOrNone(t *testing.T) {
	onSimulatedDisk(t, func(t *testing.T, d *disk, run maker, want model, fresh func() string) {
		live := d.FS
		// In the second round the last sync fails, so the store is put in place and taken back.
		for _, fails := range []bool{false, true} {
			d.mount(live)
			dst, renamed := fresh(), false
			var images []*faultfs.FS
			d.Inject(d.cutPowerAtEachChange(&images, func(op faultfs.Op) faultfs.Fault {
				if op.Kind == faultfs.SyncDir && renamed && fails {
					renamed = false
					return faultfs.Fault{Err: faultfs.ErrInjected, Effect: faultfs.FullEffect}
				}
				renamed = op.Kind == faultfs.Rename && op.Path != filepath.Clean(dst)
				return faultfs.Fault{}
			}))
			err := run(t.Context(), dst)
			d.Inject(nil)
			d.mount(live.PowerCut(faultfs.Survival{}))
			if (err != nil) != fails || d.wholeOrNone(dst, want) == fails {
				t.Fatalf("the outcome is not what %v says, or not durable", err)
			}
			for _, image := range images {
				d.mount(image)
				d.wholeOrNone(dst, want)
			}
			t.Logf("%d images", len(images))
		}
	})
}

func TestAFailedOperationLeavesNothingBehind(t *testing.T) {
	onSimulatedDisk(t, func(t *testing.T, d *disk, run maker, want model, fresh func() string) {
		handles := d.OpenHandles()
		step := 5 / effort(5)
		for nth, reached := 0, true; reached; nth += step {
			for _, effect := range []faultfs.Effect{faultfs.NoEffect, faultfs.FullEffect} {
				dst := fresh()
				before, _ := d.List(filepath.Dir(dst))
				var struck atomic.Bool
				match := faultfs.Match(func(op faultfs.Op) bool { return op.Kind != faultfs.Read }).Nth(nth)
				d.Inject(faultfs.Match(func(op faultfs.Op) bool { return match(op) && !struck.Swap(true) }).
					Fail(faultfs.Fault{Err: faultfs.ErrInjected, Effect: effect}))
				err := run(t.Context(), dst)
				d.Inject(nil)
				reached = struck.Load()
				if made := d.wholeOrNone(dst, want); made != (err == nil) {
					t.Fatalf("operation %d, %v: made is %v after %v", nth, effect, made, err)
				}
				if after, _ := d.List(filepath.Dir(dst)); err != nil && !slices.Equal(before, after) {
					t.Fatalf("operation %d, %v: %v left %q", nth, effect, err, after)
				}
				if err != nil {
					wantError(t, err, faultfs.ErrInjected)
				}
				if d.OpenHandles() != handles {
					t.Fatalf("operation %d, %v: a file was left open", nth, effect)
				}
			}
		}
	})
}

func TestCancellingLeavesNothingBehind(t *testing.T) {
	onSimulatedDisk(t, func(t *testing.T, d *disk, run maker, _ model, fresh func() string) {
		dst := fresh()
		files := len(d.Files())
		ctx, cancel := context.WithCancel(t.Context())
		d.Inject(func(op faultfs.Op) faultfs.Fault {
			if faultfs.On("*.sst", faultfs.Create)(op) {
				cancel()
			}
			return faultfs.Fault{}
		})
		wantError(t, run(ctx, dst), context.Canceled)
		if len(d.Files()) != files {
			t.Fatal("files were left behind")
		}
	})
}

func TestStoresAreMadeUnderWindowsRules(t *testing.T) {
	onSimulatedDisk(t, func(t *testing.T, d *disk, run maker, want model, fresh func() string) {
		d.FollowWindowsRules()
		dst := fresh()
		ok(t, run(t.Context(), dst))
		want.check(t, verifiedContents(t, dst))
	})
}

func TestDestinationsOnARealDisk(t *testing.T) {
	forEachMaker(t, (*testing.T).TempDir, func(t *testing.T, run maker, want model) {
		root := t.TempDir()
		nested, private, file := filepath.Join(root, "a", "b", "c"), filepath.Join(root, "private"), filepath.Join(root, "file")
		ok(t, os.Mkdir(private, 0o700))
		ok(t, os.WriteFile(file, []byte("mine"), 0o600))
		for _, dst := range []string{nested, private + string(filepath.Separator)} {
			ok(t, run(t.Context(), dst))
			err := run(t.Context(), dst)
			wantError(t, err, fs.ErrExist)
			wantError(t, err, sift.ErrInvalid)

			db := open(t, dst, sift.Options{MustExist: true, NoSync: true})
			more := maps.Clone(want)
			more.write(t, db, seeded(2), 50)
			ok(t, db.Close())
			more.check(t, verifiedContents(t, dst))
		}
		if info, err := os.Stat(private); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
			t.Errorf("an empty directory lost its permissions: %v, %v", info, err)
		}
		if run(t.Context(), file) == nil {
			t.Error("a file was taken for a directory")
		}
		if entries, err := os.ReadDir(root); err != nil || len(entries) != 3 {
			t.Errorf("the parent holds %v, %v", entries, err)
		}
	})
}
