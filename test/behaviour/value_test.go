package behaviour

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

func TestValueReaderIsAFileThatOutlivesItsKey(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		for _, n := range []int{0, 1, 5000, 70_000} {
			ok(t, s.Put(key(n), noise(n, n)))
			l.settle(s)
			snapshot, err := s.NewSnapshot()
			ok(t, err)
			value, err := snapshot.OpenValue(key(n))
			ok(t, errors.Join(err, snapshot.Close(), s.Delete(key(n))))
			s.compact(everything)
			ok(t, iotest.TestReader(value, noise(n, n)))

			p := make([]byte, 1)
			wantError(t, "ReadAt before the start", errorOf(value.ReadAt(p, -1)), sift.ErrInvalid)
			wantError(t, "Seek before the start", errorOf(value.Seek(-1, io.SeekStart)), sift.ErrInvalid)
			wantError(t, "Seek from nowhere", errorOf(value.Seek(0, 7)), sift.ErrInvalid)
			ok(t, value.Close())
			for _, err := range []error{errorOf(value.Read(p)), errorOf(value.ReadAt(p, 0)), errorOf(value.Seek(0, io.SeekStart)), value.Close()} {
				wantError(t, "a call after Close", err, sift.ErrClosed)
			}
		}
	})
}

// allocatedBy is for tests that are not parallel, since it reads the process's count.
func allocatedBy(do func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestOnlyACallThatReturnsALargeValueReadsIt(t *testing.T) {
	t.Parallel()
	disk, opts := faultfs.New(), sift.Options{}
	opts.SetEnv(engine.Env{FS: disk})
	db, err := sift.Open("/store", opts)
	ok(t, err)
	defer db.Close()
	ok(t, errors.Join(db.Put(key(1), noise(1, mib)), db.Put(key(3), nil), db.Flush(), db.Put(key(2), noise(2, mib))))
	disk.Inject(faultfs.On("*.log", faultfs.Read).Fail(faultfs.Fault{Err: faultfs.ErrInjected}))
	for _, k := range [][]byte{key(1), key(2)} {
		wantError(t, "Get", errorOf(db.Get(k)), faultfs.ErrInjected)
		ok(t, errors.Join(errorOf(db.Has(k)), errorOf(db.Stat(k)), errorOf(db.Explain(k))))
		for _, err := range db.Scan(sift.Range{Start: append(k, 0), End: append(slices.Clone(k), 1)}) {
			t.Errorf("an empty range gave %v", err)
		}
	}
	for _, err := range db.List(everything) {
		ok(t, err)
	}
	cursor, err := db.NewCursor(everything)
	if ok(t, err); !cursor.Seek(append(key(2), 0)) {
		t.Error("a seek past the values found nothing")
	}
	ok(t, cursor.Close())
}

func TestAVeryLargeValueIsCopiedOnceAndServedInParts(t *testing.T) {
	size := 32 * mib
	if *fullScale {
		size = sift.MaxValueBytes
	}
	want := bytes.Repeat(noise(1, mib+1), size/mib)[:size]
	for _, key := range [][]byte{nil, storeKey(0)} {
		db, err := sift.Open(t.TempDir(), sift.Options{Key: key, NoSync: true})
		ok(t, err)
		if n := allocatedBy(func() { ok(t, db.Put([]byte("film"), want)) }); n > size+4*mib {
			t.Errorf("a Put of %d bytes allocated %d", size, n)
		}
		request, response := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", size/2-5, size/2+100*kib))
		if n := allocatedBy(func() {
			value, err := db.OpenValue([]byte("film"))
			ok(t, err)
			http.ServeContent(response, request, "", time.Time{}, value)
			ok(t, value.Close())
		}); n > 2*mib || response.Code != http.StatusPartialContent || !bytes.Equal(response.Body.Bytes(), want[size/2-5:size/2+100*kib+1]) {
			t.Errorf("serving a range allocated %d bytes, and gave %d with status %d", n, response.Body.Len(), response.Code)
		}
		ok(t, errors.Join(db.DeleteAll(), db.Close()))
	}
}

// Each value's file changes under the readers: a log is kept or copied from, evicted, and removed.
func TestLargeValuesAreReadWhileTheirFilesComeAndGo(t *testing.T) {
	t.Parallel()
	const keys, rounds = 12, 12
	dir, opts := t.TempDir(), sift.Options{Key: storeKey(0), NoSync: true, MemtableBytes: 128 * kib}
	valueOf := func(i, round int) []byte { return noise(i, 5*kib+round*4*kib) }
	db, err := sift.Open(dir, opts)
	ok(t, err)
	for i := range keys {
		ok(t, db.Put(key(i), valueOf(i, 0)))
	}
	opts.ReadOnly = true
	follower, err := sift.Open(dir, opts)
	ok(t, err)
	read := func(r *sift.DB, i int) error {
		value, err := r.OpenValue(key(i))
		if err != nil {
			return err
		}
		got, getErr := r.Get(key(i))
		refreshErr := r.Refresh()
		streamed, err := io.ReadAll(value)
		if err := errors.Join(getErr, refreshErr, err, value.Close()); err != nil {
			return err
		}
		if !bytes.Equal(got, noise(i, len(got))) || !bytes.Equal(streamed, noise(i, len(streamed))) {
			return fmt.Errorf("key %d has another's value", i)
		}
		return nil
	}
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer func() { stop(); readers.Wait(); ok(t, errors.Join(follower.Close(), db.Close())) }()
	for _, r := range []*sift.DB{db, follower} {
		readers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				if err := read(r, i%keys); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for round := range rounds {
		for i := round % 2; i < keys; i += 1 + round%3 {
			ok(t, db.Put(key(i), valueOf(i, round)))
		}
		switch round % 4 {
		case 1:
			ok(t, db.Rekey(ctx, storeKey(0)))
		case 3:
			ok(t, db.Compact(ctx, everything))
		}
	}
}
