package backup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// maker makes a store in dst.
type maker func(ctx context.Context, dst string) error

var tools = []string{"Checkpoint", "Restore", "Repair"}

// makerOf returns a tool's maker, whose source is db, which is src opened read-only with opts.
func makerOf(t *testing.T, tool string, db *sift.DB, src string, opts sift.Options) maker {
	switch tool {
	case "Restore":
		stream := streamOf(t, db)
		return func(ctx context.Context, dst string) error { return opts.Restore(ctx, dst, bytes.NewReader(stream)) }
	case "Repair":
		return func(ctx context.Context, dst string) error {
			_, err := opts.Repair(ctx, src, dst)
			return err
		}
	}
	return db.Checkpoint
}

// newMaker makes a store in src, and returns a tool's maker for it.
func newMaker(t *testing.T, tool, src string, opts sift.Options) (maker, model) {
	opts.NoSync = true
	writer, want := layered(t, src, opts, 1)
	// A checkpoint gets tables to link, one that Close may replace, and a memtable.
	ok(t, writer.Compact(t.Context(), sift.Range{}))
	want.deleteRange(t, writer, sift.Range{End: key(20)})
	want.put(t, writer, sift.Entry{Key: key(10)})
	opts.ReadOnly = true
	db := open(t, src, opts)
	ok(t, writer.Close()) // So that all file operations are the tool's.
	return makerOf(t, tool, db, src, opts), want
}

// onSimulatedDisk runs a test for each tool, with a destination that is missing and one that is empty.
func onSimulatedDisk(t *testing.T, test func(t *testing.T, d *disk, run maker, want model, fresh func() string)) {
	for _, exists := range []bool{false, true} {
		for _, tool := range tools {
			t.Run(fmt.Sprintf("%s/exists=%v", tool, exists), func(t *testing.T) {
				d := newDisk(t)
				run, want := newMaker(t, tool, "/src", d.options())
				test(t, d, run, want, func() string {
					_ = d.RemoveAll("/parent") // At first there is none.
					if d.mkdir("/parent"); exists {
						d.mkdir("/parent/dst")
					}
					return "/parent/dst"
				})
			})
		}
	}
}

// wholeOrNone reports whether dst holds the store, and fails unless it otherwise holds no store.
func (d *disk) wholeOrNone(dst string, want model) bool {
	d.t.Helper()
	db, err := sift.Open(dst, d.with(sift.Options{ReadOnly: true}))
	if err != nil {
		wantError(d.t, err, fs.ErrNotExist)
		return false
	}
	defer db.Close()
	ok(d.t, db.Verify(d.t.Context()))
	want.check(d.t, contents(d.t, db))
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
		live, stream := d.FS, streamOf(t, open(t, "", sift.Options{InMemory: true}))
		// In the second round the last sync fails, so the store is put in place and taken back.
		for _, fails := range []bool{false, true} {
			d.mount(live)
			dst, renames, failed := fresh(), 0, false
			var images []*faultfs.FS
			d.Inject(d.cutPowerAtEachChange(&images, func(op faultfs.Op) faultfs.Fault {
				if op.Kind == faultfs.Rename {
					renames++
				}
				if op.Kind == faultfs.SyncDir && renames == 1 && fails && !failed {
					failed = true
					return faultfs.Fault{Err: faultfs.ErrInjected, Effect: faultfs.FullEffect}
				}
				return faultfs.Fault{}
			}))
			err := run(t.Context(), dst)
			d.Inject(nil)
			d.mount(live.PowerCut(faultfs.Survival{}))
			if (err != nil) != fails || d.wholeOrNone(dst, want) == fails {
				t.Fatalf("the outcome is not what %v says, or not durable", err)
			}
			for _, image := range images {
				if d.mount(image); !d.wholeOrNone(dst, want) { // What is left is in nobody's way.
					ok(t, d.options().Restore(t.Context(), dst, bytes.NewReader(stream)))
					if left := d.named(dst, ".sst"); len(left) > 0 || !d.wholeOrNone(dst, model{}) {
						t.Fatalf("a second attempt left %q", d.list(dst))
					}
				}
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
				before := d.list(filepath.Dir(dst))
				var struck atomic.Pointer[faultfs.Op]
				match := faultfs.Match(func(op faultfs.Op) bool { return op.Kind != faultfs.Read }).Nth(nth)
				d.Inject(faultfs.Match(func(op faultfs.Op) bool { return match(op) && struck.CompareAndSwap(nil, &op) }).
					Fail(faultfs.Fault{Err: faultfs.ErrInjected, Effect: effect}))
				err := run(t.Context(), dst)
				d.Inject(nil)
				op := struck.Load()
				reached = op != nil
				if made := d.wholeOrNone(dst, want); made != (err == nil) {
					t.Fatalf("%v, %v: made is %v after %v", op, effect, made, err)
				}
				if err != nil {
					wantError(t, err, faultfs.ErrInjected)
					after := append(d.list(filepath.Dir(dst)), d.list(dst)...)
					// Only the holder of a lock may remove its file.
					onlyLock := op.Kind == faultfs.Lock && slices.Equal(after, []string{"dst", vfs.LockName})
					if !slices.Equal(before, after) && !onlyLock {
						t.Errorf("%v, %v: %v left %q", op, effect, err, after)
					}
				}
				if d.OpenHandles() != handles {
					t.Fatalf("%v, %v: a file was left open", op, effect)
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
		want.check(t, d.contents(dst))
	})
}

// checkWritable checks that dst holds the store, and that it takes writes.
func checkWritable(t *testing.T, dst string, want model) {
	t.Helper()
	db, more := open(t, dst, sift.Options{MustExist: true, NoSync: true}), maps.Clone(want)
	more.write(t, db, seeded(2), 50)
	ok(t, db.Close())
	more.check(t, verifiedContents(t, dst, sift.Options{}))
}

// onRealDisk runs a test for each tool.
func onRealDisk(t *testing.T, test func(t *testing.T, run maker, want model)) {
	for _, tool := range tools {
		t.Run(tool, func(t *testing.T) {
			run, want := newMaker(t, tool, t.TempDir(), sift.Options{})
			test(t, run, want)
		})
	}
}

func TestDestinationsOnARealDisk(t *testing.T) {
	onRealDisk(t, func(t *testing.T, run maker, want model) {
		root := t.TempDir()
		nested, private, file := filepath.Join(root, "a", "b", "c"), filepath.Join(root, "private"), filepath.Join(root, "file")
		ok(t, os.Mkdir(private, 0o700))
		ok(t, os.WriteFile(file, []byte("mine"), 0o600))
		for _, dst := range []string{nested, private + string(filepath.Separator)} {
			ok(t, run(t.Context(), dst))
			err := run(t.Context(), dst)
			wantError(t, err, fs.ErrExist)
			wantError(t, err, sift.ErrInvalid)
			checkWritable(t, dst, want)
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

func TestAStoreIsMadeWhereverOpenWorks(t *testing.T) {
	onRealDisk(t, func(t *testing.T, run maker, want model) {
		t.Run("lost+found", func(t *testing.T) {
			dst := t.TempDir()
			ok(t, os.Mkdir(filepath.Join(dst, "lost+found"), 0o700))
			ok(t, run(t.Context(), dst))
			checkWritable(t, dst, want)
		})
		t.Run("working directory", func(t *testing.T) {
			t.Chdir(t.TempDir())
			ok(t, run(t.Context(), "."))
			checkWritable(t, ".", want)
		})
		t.Run("symbolic link", func(t *testing.T) {
			target, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
			if err := errors.Join(os.Symlink(target, link), os.Chmod(link, 0o700)); err != nil { // Wine only pretends.
				t.Skip(err)
			}
			ok(t, run(t.Context(), link))
			checkWritable(t, target, want)
		})
	})
}

func TestTwoAttemptsAtOnceNeverMix(t *testing.T) {
	rival := model{}
	db := open(t, "", sift.Options{InMemory: true})
	rival.write(t, db, seeded(9), 10)
	stream := streamOf(t, db)
	onSimulatedDisk(t, func(t *testing.T, d *disk, run maker, want model, fresh func() string) {
		for nth, reached := 0, true; reached; nth += 5 / effort(5) {
			dst, match := fresh(), faultfs.Match(func(op faultfs.Op) bool { return op.Kind != faultfs.Read }).Nth(nth)
			rivalErr := fs.ErrExist
			reached = false
			d.Inject(func(op faultfs.Op) faultfs.Fault {
				if match(op) {
					reached, rivalErr = true, d.options().Restore(t.Context(), dst, bytes.NewReader(stream))
				}
				return faultfs.Fault{}
			})
			err := run(t.Context(), dst)
			d.Inject(nil)
			if loser := cmp.Or(err, rivalErr); err != nil && rivalErr != nil || !errors.Is(loser, fs.ErrExist) && !errors.Is(loser, sift.ErrLocked) {
				t.Fatalf("at operation %d, one gave %v and the other %v", nth, err, rivalErr)
			}
			if err == nil {
				want.check(t, d.contents(dst))
			} else {
				rival.check(t, d.contents(dst))
			}
		}
	})
}

// stalledReader stands for a connection that stops. It calls meanwhile, and then ends.
type stalledReader struct{ meanwhile func() }

func (r stalledReader) Read([]byte) (int, error) {
	r.meanwhile()
	return 0, io.ErrClosedPipe
}

func TestAKilledRestoreIsInNobodysWay(t *testing.T) {
	db, want := layered(t, "", sift.Options{InMemory: true}, 1)
	stream, dst, killed := streamOf(t, db), t.TempDir(), t.TempDir()
	for _, key := range []string{"large 1", "large 2"} { // More than a restore gathers in memory.
		ok(t, db.Put([]byte(key), make([]byte, 9<<20)))
	}
	long := streamOf(t, db)
	wantError(t, sift.Restore(t.Context(), dst, io.MultiReader(bytes.NewReader(long[:len(long)-1]), stalledReader{func() {
		for tables := []string(nil); len(tables) == 0; time.Sleep(time.Millisecond) {
			tables, _ = filepath.Glob(filepath.Join(dst, "*.sst"))
		}
		wantError(t, sift.Restore(t.Context(), dst, bytes.NewReader(stream)), sift.ErrLocked)
		_, err := sift.Open(dst, sift.Options{})
		wantError(t, err, sift.ErrLocked)
		ok(t, os.CopyFS(killed, os.DirFS(dst)))
	}})), io.ErrClosedPipe)
	_, err := sift.Open(killed, sift.Options{MustExist: true})
	wantError(t, err, fs.ErrNotExist)
	ok(t, sift.Restore(t.Context(), killed, bytes.NewReader(stream)))
	checkWritable(t, killed, want)
}
