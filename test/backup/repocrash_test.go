package backup

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/tools/repo"
)

// step returns a batch that depends only on its number, which it stores too, and applies it to m.
func (m model) step(n int) *sift.Batch {
	b, random := new(sift.Batch), seeded(n)
	put := func(key []byte, data string) {
		b.Put(key, []byte(data))
		m[string(key)] = value{data: data}
	}
	for range 1 + random.IntN(6) {
		switch i := random.IntN(300); random.IntN(20) {
		case 0:
			r := sift.Range{Start: key(i), End: key(i + 10)}
			b.DeleteRange(r)
			maps.DeleteFunc(m, func(key string, _ value) bool { return contains(r, key) })
		case 1, 2, 3:
			b.Delete(key(i))
			delete(m, string(key(i)))
		case 4:
			put(key(i), largeValue(random))
		default:
			put(key(i), fmt.Sprint(n, strings.Repeat("v", random.IntN(200))))
		}
	}
	put([]byte("step"), strconv.Itoa(n))
	return b
}

func largeValue(random *rand.Rand) string {
	return strings.Repeat(fmt.Sprint(random.Uint64(), "vvvvv"), 200+random.IntN(100))
}

func (m model) lastStep() int {
	n, _ := strconv.Atoi(m["step"].data) // 0 before the first
	return n
}

var crashOptions = sift.Options{HistoryBytes: 64 << 20, MemtableBytes: 16 << 10}

// The store and the repo share a disk, which loses power at a random operation, again and again.
func TestRestoreToAnyMomentAfterPowerCuts(t *testing.T) {
	type state struct {
		moment
		sure bool // it outlasted its power cut, in the store or by a second in the repo
	}
	for seed := range effort(8) {
		inBubble(t, fmt.Sprint(seed), func(t *testing.T) {
			d, random, steps := newDisk(t), seeded(seed), 0
			repoOn := func(files *faultfs.FS) backup.Repo { return backup.Repo{Storage: &repo.Dir{FS: files, Path: "/repo"}} }
			db := open(t, "/src", d.with(crashOptions))
			_, err := repoOn(d.FS).Save(t.Context(), db)
			ok(t, err)
			states, covered := []state{{moment{time.Now(), model{}}, true}}, time.Now()
			for range 4 {
				var image atomic.Pointer[faultfs.FS]
				var left atomic.Int64
				left.Store(1 + random.Int64N(500))
				files, survival := d.FS, faultfs.Survival{Sectors: random.Float64(), Entries: random.Float64(), Seed: random.Uint64()}
				d.Inject(func(op faultfs.Op) faultfs.Fault {
					if op.Mutates() && left.Add(-1) == 0 {
						image.Store(files.PowerCut(survival))
					}
					return faultfs.Fault{}
				})
				followed := db
				if random.IntN(2) == 0 {
					followed = open(t, "/src", d.with(sift.Options{ReadOnly: true}))
				}
				stop, want, first := follow(t, repoOn(d.FS), followed), contents(t, db), len(states)
				for image.Load() == nil {
					time.Sleep(time.Duration(1+random.IntN(150)) * time.Millisecond)
					steps++
					b := want.step(steps)
					b.NoSync = random.IntN(2) == 0
					ok(t, db.Apply(b))
					states = append(states, state{moment: moment{time.Now(), maps.Clone(want)}})
					if random.IntN(25) == 0 {
						covered = covered.Add(time.Since(covered) / 3)
						ok(t, repoOn(d.FS).Prune(t.Context(), covered))
					}
					synctest.Wait()
				}
				cut := time.Now()
				_, _, _ = stop(), followed.Close(), db.Close()
				d.mount(image.Load())
				ok(t, repoOn(d.FS).Verify(t.Context()))
				db = open(t, "/src", d.with(crashOptions))
				survived := contents(t, db).lastStep()
				inRepo, err := restored(t, repoOn(d.FS), latest)
				ok(t, err)
				for i := first; i < len(states); i++ {
					n, old := states[i].want.lastStep(), cut.Sub(states[i].at) > time.Second
					if states[i].sure = old || n <= survived; old && n > inRepo.lastStep() {
						t.Fatalf("step %d was %v old, and the repo ends at %d", n, cut.Sub(states[i].at), inRepo.lastStep())
					}
				}
				time.Sleep(time.Millisecond)
			}
			r := repoOn(d.FS)
			follow(t, r, db)
			aSecond()
			ok(t, r.Verify(t.Context()))
			checkMoments(t, r, moment{latest, contents(t, db)})
			for range 15 {
				at := covered.Add(time.Duration(random.Int64N(int64(time.Since(covered)))))
				got, err := restored(t, r, at)
				ok(t, err)
				i := slices.IndexFunc(states, func(s state) bool { return s.want.lastStep() == got.lastStep() })
				states[i].want.check(t, got)
				if states[i].at.After(at) || slices.ContainsFunc(states[i+1:], func(s state) bool { return s.sure && !s.at.After(at) }) {
					t.Fatalf("at %v the store is that of %v", at, states[i].at)
				}
			}
		})
	}
}

const roleVariable = "SIFT_TEST_ROLE"

// TestAsChild is a process for TestRestoreToAnyMomentAfterKills, and works in the current directory.
func TestAsChild(t *testing.T) {
	role := os.Getenv(roleVariable)
	if role == "" {
		t.Skip("only another test starts this one")
	}
	in := bufio.NewScanner(os.Stdin)
	if role == "backup" {
		go func() {
			in.Scan() // until the parent is gone
			os.Exit(1)
		}()
		// The parent counts requests, so that its kills land all through the work.
		storage := gated{backup.Dir("repo"), func(request, _ string) error {
			_, err := fmt.Println(request)
			return err
		}}
		ok(t, backup.Repo{Storage: storage}.Follow(t.Context(), open(t, "src", sift.Options{ReadOnly: true})))
	}
	opts := crashOptions
	opts.NoSync = true
	db := open(t, "src", opts)
	for n := contents(t, db).lastStep() + 1; in.Scan(); n++ {
		ok(t, db.Apply(model{}.step(n)))
		fmt.Println(n)
	}
}

type process struct {
	*exec.Cmd
	in  io.Writer
	out *bufio.Scanner
}

func startProcess(t *testing.T, role, dir string) process {
	self, err := os.Executable()
	ok(t, err)
	p := process{Cmd: exec.CommandContext(t.Context(), self, "-test.run=^TestAsChild$")}
	p.Dir, p.Env, p.Stderr = dir, append(os.Environ(), roleVariable+"="+role), os.Stderr
	p.in, err = p.StdinPipe()
	ok(t, err)
	out, err := p.StdoutPipe()
	ok(t, err)
	if err = p.Start(); errors.Is(err, syscall.ENOEXEC) {
		t.Skip("an emulated process cannot start another")
	}
	ok(t, err)
	p.out = bufio.NewScanner(out)
	return p
}

func (p process) kill() { _, _ = p.Process.Kill(), p.Wait() }

func TestRestoreToAnyMomentAfterKills(t *testing.T) {
	dir, random := t.TempDir(), seeded(1)
	src, r := filepath.Join(dir, "src"), backup.Repo{Storage: backup.Dir(filepath.Join(dir, "repo"))}
	db := open(t, src, crashOptions)
	_, err := r.Save(t.Context(), db)
	ok(t, errors.Join(err, db.Close()))

	// Between a reply and the next request, the writer is at rest in a known step.
	const clockJitter = 2 * time.Millisecond
	resting := map[int]time.Time{}
	steps := func(writer process, n int) {
		for i := range n {
			_, err := fmt.Fprintln(writer.in)
			writer.out.Scan()
			step, badReply := strconv.Atoi(writer.out.Text())
			if ok(t, errors.Join(err, badReply)); i == n-1 {
				time.Sleep(clockJitter)
				resting[step] = time.Now()
				time.Sleep(clockJitter)
			}
		}
	}
	for range effort(5) {
		writer := startProcess(t, "writer", dir)
		for range 2 {
			follower := startProcess(t, "backup", dir)
			for requests := 1 + random.IntN(32); requests > 0; requests-- {
				if requests%4 == 0 || requests == 1 {
					steps(writer, 1+random.IntN(10))
				}
				if !follower.out.Scan() || strings.Contains(follower.out.Text(), " ") {
					t.Fatalf("the backup ended: %s", follower.out.Text())
				}
				if follower.out.Text() == "delete" { // It may have nothing more to do.
					steps(writer, 1)
				}
			}
			follower.kill()
		}
		_, _ = io.WriteString(writer.in, strings.Repeat("\n", 100)) // So it is killed at work.
		writer.out.Scan()
		writer.kill()
		ok(t, r.Verify(t.Context()))
	}

	db = open(t, src, sift.Options{ReadOnly: true})
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- r.Follow(ctx, db) }()
	last := contents(t, db).lastStep()
	want := func(step int) model {
		m := model{}
		for n := 1; n <= step; n++ {
			m.step(n)
		}
		return m
	}
	for end := "_" + strconv.FormatInt(int64(last), 16); !hasChunkEndingIn(t, r.Storage, end); {
		time.Sleep(20 * time.Millisecond)
	}
	stop()
	wantError(t, <-ended, context.Canceled)
	ok(t, r.Verify(t.Context()))
	checkMoments(t, r, moment{latest, want(last)})
	known := slices.Sorted(maps.Keys(resting))
	for range effort(25) {
		step := known[random.IntN(len(known))]
		checkMoments(t, r, moment{resting[step], want(step)})
	}
}

func hasChunkEndingIn(t *testing.T, s backup.Storage, suffix string) bool {
	for name, err := range s.List(t.Context(), "chunk_") {
		if ok(t, err); strings.HasSuffix(name, suffix) {
			return true
		}
	}
	return false
}

func TestRestoreIsAllOrNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, b, _ := lived(t, sift.Options{})
		r, d := backup.Repo{Storage: b}, newDisk(t)
		images := make(chan *faultfs.FS, 1000)
		d.Inject(func(op faultfs.Op) faultfs.Fault {
			if op.Mutates() {
				images <- d.PowerCut(faultfs.Survival{Sectors: 0.5, Entries: 0.5, Seed: uint64(len(images))})
			}
			return faultfs.Fault{}
		})
		ok(t, d.restore(r, "/restored", latest))
		d.Inject(nil)
		close(images)
		s.want.check(t, (&disk{d.PowerCut(faultfs.Survival{}), t}).contents("/restored"))
		for image := range images {
			after := &disk{image, t}
			if err := after.restore(r, "/restored", latest); err != nil { // Then the whole store is there.
				wantError(t, err, os.ErrExist)
			}
			s.want.check(t, after.contents("/restored"))
		}
		atEachRequest(func(gate func(backup.Storage, func(bool) error) backup.Repo) {
			if got, err := restored(t, gate(b, func(bool) error { return errOutage }), latest); err == nil {
				s.want.check(t, got)
			} else if !errors.Is(err, errOutage) || errors.Is(err, sift.ErrCorrupt) {
				t.Fatal(err)
			}
		})
	})
}
