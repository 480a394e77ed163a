package space

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

func ok(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func inBubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

func key(i int) []byte { return fmt.Appendf(nil, "key%09d", i) }

// store is a DB beside a model of what it should hold. Its values do not compress.
type store struct {
	*sift.DB
	t          *testing.T
	dir        string
	opts       sift.Options
	valueBytes int
	versions   map[int]uint64 // of the live keys' values
	written    uint64
}

func open(t *testing.T, dir string, opts sift.Options, valueBytes int) *store {
	s := &store{t: t, dir: dir, opts: opts, valueBytes: valueBytes, versions: map[int]uint64{}}
	s.start()
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func openSimulated(t *testing.T, disk *faultfs.FS, opts sift.Options, valueBytes int) *store {
	opts.SetEnv(engine.Env{FS: disk})
	return open(t, "/store", opts, valueBytes)
}

func (s *store) start() {
	s.t.Helper()
	db, err := sift.Open(s.dir, s.opts)
	ok(s.t, err)
	s.DB = db
}

// crash carries on from what a killed process would leave, and returns the disk that has it.
func (s *store) crash(disk *faultfs.FS) *faultfs.FS {
	image := disk.Kill()
	_ = s.Close()
	s.opts.SetEnv(engine.Env{FS: image})
	return image
}

func (s *store) value(version uint64) []byte {
	source, value := rand.NewPCG(version, 1), make([]byte, 0, s.valueBytes+7)
	for len(value) < s.valueBytes {
		value = binary.LittleEndian.AppendUint64(value, source.Uint64())
	}
	return value[:s.valueBytes]
}

func (s *store) put(i int) error {
	s.written++
	err := s.Put(key(i), s.value(s.written))
	if err == nil {
		s.versions[i] = s.written
	}
	return err
}

// fill puts keys 0 to n in random order.
func (s *store) fill(n int) {
	s.t.Helper()
	for _, i := range rand.New(rand.NewPCG(s.written, 0)).Perm(n) {
		ok(s.t, s.put(i))
	}
}

func (s *store) delete(i int) error {
	err := s.Delete(key(i))
	if err == nil {
		delete(s.versions, i)
	}
	return err
}

func (s *store) deleteRange(start, end int) {
	s.t.Helper()
	ok(s.t, s.DeleteRange(sift.Range{Start: key(start), End: key(end)}))
	for i := start; i < end; i++ {
		delete(s.versions, i)
	}
}

func (s *store) liveBytes() int64 { return int64(len(s.versions) * (len(key(0)) + s.valueBytes)) }

// check compares the whole store with the model.
func (s *store) check() {
	s.t.Helper()
	n := 0
	for e, err := range s.Scan(sift.Range{}) {
		ok(s.t, err)
		var i int
		_, _ = fmt.Sscanf(string(e.Key), "key%d", &i)
		if version, live := s.versions[i]; !live || !bytes.Equal(e.Value, s.value(version)) {
			s.t.Fatalf("%s has the wrong value, or should have none", e.Key)
		}
		n++
	}
	if n != len(s.versions) {
		s.t.Fatalf("the store has %d keys, want %d", n, len(s.versions))
	}
}
