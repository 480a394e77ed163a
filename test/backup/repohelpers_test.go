package backup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine"
	"github.com/siftkv/sift/internal/tools/newstore"
	"github.com/siftkv/sift/internal/tools/repo"
)

// bucket is a Storage in memory. Like S3, it lets a Put replace an object.
type bucket struct {
	mu       sync.Mutex
	objects  map[string][]byte
	putBytes int64
}

func newBucket() *bucket { return &bucket{objects: map[string][]byte{}} }

func (b *bucket) all() map[string][]byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.objects)
}

func (b *bucket) clone() *bucket { return &bucket{objects: b.all()} }

func (b *bucket) named(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.all())), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (b *bucket) Put(ctx context.Context, name string, r io.Reader) error {
	data, err := io.ReadAll(r)
	if err = errors.Join(err, ctx.Err()); err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.objects[name], b.putBytes = data, b.putBytes+int64(len(data))
	}
	return err
}

func (b *bucket) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	data, found := b.objects[name]
	if !found {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(data)), ctx.Err()
}

func (b *bucket) List(_ context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, name := range slices.Backward(b.named(prefix)) { // No order is promised.
			if !yield(name, nil) {
				return
			}
		}
	}
}

func (b *bucket) Delete(_ context.Context, name string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.objects, name)
	return nil
}

// gated asks before each request. An error is the request's, and a Put happens all the same if that is errLostReply.
type gated struct {
	backup.Storage
	before func(request, name string) error
}

var (
	errOutage    = errors.New("the storage is down")
	errLostReply = errors.New("the reply was lost")
)

func (g gated) Put(ctx context.Context, name string, r io.Reader) error {
	err := g.before("put", name)
	if err == nil || errors.Is(err, errLostReply) {
		return errors.Join(g.Storage.Put(ctx, name, r), err)
	}
	return err
}

func (g gated) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := g.before("get", name); err != nil {
		return nil, err
	}
	return g.Storage.Get(ctx, name)
}

func (g gated) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	if err := g.before("list", prefix); err != nil {
		return func(yield func(string, error) bool) { yield("", err) }
	}
	return g.Storage.List(ctx, prefix)
}

func (g gated) Delete(ctx context.Context, name string) error {
	if err := g.before("delete", name); err != nil {
		return err
	}
	return g.Storage.Delete(ctx, name)
}

// atEachRequest calls try for each n that is reached, or a sample with -short. Its gate calls act at the
// nth request and all later ones, and says which is the first.
func atEachRequest(try func(gate func(s backup.Storage, act func(first bool) error) backup.Repo)) {
	for n := int64(1); ; n += int64(5 / effort(5)) {
		var count atomic.Int64
		try(func(s backup.Storage, act func(bool) error) backup.Repo {
			return backup.Repo{Storage: gated{s, func(string, string) error {
				if i := count.Add(1); i >= n {
					return act(i == n)
				}
				return nil
			}}}
		})
		if count.Load() < n {
			return
		}
	}
}

// restore is Repo.Restore onto the simulated disk.
func (d *disk) restore(r backup.Repo, dir string, at time.Time) error {
	moment := base.TimeOf(at)
	if at.IsZero() {
		moment = repo.Latest
	}
	return repo.Repo{Storage: r.Storage, Key: r.Key}.Restore(d.t.Context(), newstore.Destination{Env: engine.Env{FS: d.FS}, Path: dir}, moment)
}

var latest time.Time

func restored(t *testing.T, r backup.Repo, at time.Time) (model, error) {
	t.Helper()
	d := newDisk(t)
	if err := d.restore(r, "/restored", at); err != nil {
		if left := d.list("/restored"); len(left) > 0 {
			t.Fatalf("%v, and %v was left", err, left)
		}
		return nil, err
	}
	return verifiedContents(t, "/restored", d.with(sift.Options{Key: r.Key})), nil
}

// moment is what a store held at some time.
type moment struct {
	at   time.Time
	want model
}

func checkMoments(t *testing.T, r backup.Repo, moments ...moment) {
	t.Helper()
	for _, m := range moments {
		got, err := restored(t, r, m.at)
		ok(t, err)
		m.want.check(t, got)
	}
}

// source is a store with its model. It needs a bubble, in which its writes take time.
type source struct {
	*disk
	*sift.DB
	t    *testing.T
	want model
	seed int
}

func newSource(t *testing.T, opts sift.Options, seed int) *source {
	s := &source{disk: newDisk(t), t: t, want: model{}, seed: 1000 * seed}
	s.open(opts)
	return s
}

func (s *source) open(opts sift.Options) {
	opts.Compaction = sift.Tiered
	s.DB = open(s.t, "/src", s.with(opts))
}

// restoredSource returns a store that goes on from a moment.
func restoredSource(t *testing.T, r backup.Repo, from moment, opts sift.Options, seed int) *source {
	s := &source{disk: newDisk(t), t: t, want: maps.Clone(from.want), seed: 1000 * seed}
	ok(t, s.restore(r, "/src", from.at))
	s.open(opts)
	return s
}

// change makes n writes, and returns the moment just after them.
func (s *source) change(n int) moment {
	s.seed++
	time.Sleep(time.Millisecond)
	s.want.write(s.t, s.DB, seeded(s.seed), n)
	time.Sleep(time.Millisecond)
	return moment{time.Now(), maps.Clone(s.want)}
}

// flushed is change, with the writes in a table.
func (s *source) flushed(n int) moment {
	m := s.change(n)
	ok(s.t, s.Flush())
	synctest.Wait()
	return m
}

func (s *source) save(r backup.Repo) moment {
	s.t.Helper()
	time.Sleep(time.Millisecond)
	p, err := r.Save(s.t.Context(), s.DB)
	ok(s.t, err)
	return moment{p.Time, maps.Clone(s.want)}
}

// follow runs Follow until stop is called or the test ends, and returns once it waits.
func follow(t *testing.T, r backup.Repo, db *sift.DB) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- r.Follow(ctx, db) }()
	synctest.Wait()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	t.Cleanup(func() { _ = stop() })
	return stop
}

func aSecond() {
	time.Sleep(time.Second)
	synctest.Wait()
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

var withHistory = sift.Options{HistoryBytes: 64 << 20}

func positionOf(t *testing.T, db *sift.DB) sift.Position {
	snapshot, err := db.NewSnapshot()
	ok(t, err)
	defer snapshot.Close()
	return snapshot.Position()
}

func engineOn(d *disk, tableBytes int64) engine.Env {
	return engine.Env{FS: d.FS, TableBytes: tableBytes}
}
