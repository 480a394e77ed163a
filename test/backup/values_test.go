package backup

import (
	"bytes"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
)

// large writes n large values, by an Ingest or one at a time, and returns a moment by which Follow has sent them.
func (s *source) large(n int, ingest bool) moment {
	s.seed++
	time.Sleep(time.Millisecond) // Or the last moment would have these writes too.
	random := seeded(s.seed)
	entries := func(yield func(sift.Entry, error) bool) {
		for range n {
			e := sift.Entry{Key: key(random.IntN(100)), Value: []byte("secret")}
			for size := 5000 + random.IntN(8000); len(e.Value) < size; {
				e.Value = fmt.Appendf(e.Value, "%x", random.Uint64())
			}
			if s.want[string(e.Key)] = valueOf(e); !yield(e, nil) {
				return
			}
		}
	}
	if ingest {
		ok(s.t, s.Ingest(s.t.Context(), entries))
	} else {
		for e := range entries {
			ok(s.t, s.PutEntry(e))
		}
	}
	aSecond()
	aSecond()
	return moment{time.Now(), maps.Clone(s.want)}
}

func TestBackupsOfLargeValuesAcrossIngestsRekeysAndPrunes(t *testing.T) {
	t.Parallel()
	for _, historyBytes := range []int64{0, 64 << 20} {
		for _, beside := range []bool{false, true} {
			inBubble(t, fmt.Sprintf("history %d, beside %v", historyBytes, beside), func(t *testing.T) {
				b, opts := newBucket(), sift.Options{HistoryBytes: historyBytes, MemtableBytes: 128 << 10, Key: bytes.Repeat([]byte{1}, 32)}
				s := newSource(t, opts, 1)
				for round := range byte(2) {
					r, db := backup.Repo{Storage: b, Key: opts.Key}, s.DB
					if beside {
						db = open(t, "/src", s.with(sift.Options{ReadOnly: true, Key: opts.Key}))
					}
					stop := follow(t, r, db)
					moments := []moment{s.large(30, false), s.large(30, true), s.large(3, true), s.large(3, false), s.large(30, true)}
					ok(t, s.Compact(t.Context(), sift.Range{}))
					if old := s.Stats().Encryption.OldKeyBytes; old > 0 {
						t.Errorf("%d bytes are under an old key after Compact", old)
					}
					last := s.large(3, false)
					ok(t, db.Refresh())
					s.want.check(t, contents(t, db))
					_ = stop() // It ends with its context's error.
					checkMoments(t, r, moments...)
					ok(t, r.Prune(t.Context(), last.at))
					ok(t, r.Verify(t.Context()))
					checkMoments(t, r, last)
					opts.Key = bytes.Repeat([]byte{2 + round}, 32)
					ok(t, s.Rekey(t.Context(), opts.Key))
				}
				for name, data := range b.all() {
					if bytes.Contains(data, []byte("secret")) {
						t.Errorf("%s has a value in clear", name)
					}
				}
			})
		}
	}
}
