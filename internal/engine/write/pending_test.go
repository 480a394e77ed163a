package write

import (
	"errors"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
)

const letters = "abcdefghijklmnopqrstuvwxyz"

// decided is what some writes say of each letter: a value, or "" for a delete.
type decided map[byte]string

func (d decided) apply(data []byte) {
	for r := (batch.Reader{Rest: data}); r.Next(); {
		if r.Record.Kind != base.KindRangeDelete {
			d[r.Record.Key[0]] = string(r.Record.Value)
			continue
		}
		for key := r.Record.Key[0]; key < r.Record.Value[0]; key++ {
			d[key] = ""
		}
	}
}

func decisions(keys string, get func(key []byte, r *base.Record) bool) decided {
	d := decided{}
	for _, key := range []byte(keys) {
		if r := new(base.Record); !get([]byte{key}, r) {
			continue
		} else if d[key] = ""; r.Kind == base.KindValue {
			d[key] = string(r.Value)
		}
	}
	return d
}

func randomWrite(rng *rand.Rand) *Write {
	w := &Write{Sync: true}
	for range 1 + rng.IntN(3) {
		switch key := letters[rng.IntN(len(letters))]; rng.IntN(12) {
		case 0:
			_ = w.DeleteRange(base.Range{Start: []byte{key}, End: []byte{min(key+3, 'z'+1)}})
		case 1, 2:
			_ = w.Delete([]byte{key})
		default:
			_ = w.Put([]byte{key}, []byte(strconv.Itoa(rng.Int())), time.Time{})
		}
	}
	return w
}

// Each view is read long after it was taken, when its layers have grown, been indexed and been dropped.
func TestPendingShowsExactlyTheWritesThatWereQueued(t *testing.T) {
	r, rng := newRig(), rand.New(rand.NewPCG(1, 2))
	var views []Pending
	var wants []decided
	var queue []*Write
	for range 1500 {
		views = append(views, r.Pending(r.Done()))
		want := decided{}
		for _, w := range queue {
			want.apply(w.Data)
		}
		wants, queue = append(wants, want), append(queue, randomWrite(rng))
		if err := r.place(queue[len(queue)-1]); err != nil {
			t.Fatal(err)
		}
		if rng.IntN(10) == 0 {
			n := 1 + rng.IntN(len(queue))
			r.process(queue[:n], true)
			queue = queue[n:]
		}
	}
	for _, i := range rng.Perm(len(views)) {
		if got := decisions(letters, views[i].Get); !maps.Equal(got, wants[i]) || views[i].Used != (len(got) > 0) {
			t.Fatalf("view %d gives %q, want %q", i, got, wants[i])
		}
		m := views[i].Within(base.Range{Start: []byte("f"), End: []byte("p")})
		got := decisions("fghijklmno", func(key []byte, r *base.Record) bool { return m != nil && m.Get(key, filter.Sum(key), r).Found })
		if maps.DeleteFunc(wants[i], func(key byte, _ string) bool { return key < 'f' || key >= 'p' }); !maps.Equal(got, wants[i]) {
			t.Fatalf("view %d gives %q from f to p, want %q", i, got, wants[i])
		}
	}
}

func TestValidationIsBoundedAndHistoryEnds(t *testing.T) {
	r := newRig()
	mark := r.Pending(r.Done()).Mark
	for i := 1; i <= 2*maxCompared; i++ {
		if err := r.Commit(put(false)); err != nil {
			t.Fatal(err)
		}
		compared := 0
		_, err := r.recent.Since(mark, func([]byte) bool { compared++; return false })
		if i <= maxCompared && (err != nil || compared != i) || i > maxCompared && (!errors.Is(err, ErrStale) || compared > 0) {
			t.Fatalf("after %d writes, %d were compared: %v", i, compared, err)
		}
	}
	if r.recent.older != nil || r.recent.newer != nil {
		t.Error("writes are still being copied")
	}
}

func TestGateBoundsBytesAndPassesAnySize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := &Gate{MaxBytes: 10}, time.Now()
		var entered [5]atomic.Int64
		for i, bytes := range []int{6, 4, 25, 1, 9} {
			go func() {
				g.Enter(bytes)
				entered[i].Store(int64(time.Since(start) / time.Second))
				time.Sleep(time.Second)
				g.Leave(bytes)
			}()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		for i, want := range []int64{0, 0, 1, 2, 2} {
			if got := entered[i].Load(); got != want {
				t.Errorf("writer %d entered after %d s, want %d", i, got, want)
			}
		}
	})
}
