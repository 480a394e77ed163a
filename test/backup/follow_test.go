package backup

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
)

// inAndBeside runs a test with the writer's own DB, and with a read-only one.
func inAndBeside(t *testing.T, opts sift.Options, test func(t *testing.T, s *source, followed *sift.DB)) {
	for _, readOnly := range []bool{false, true} {
		inBubble(t, fmt.Sprint("read-only=", readOnly), func(t *testing.T) {
			s := newSource(t, opts, 1)
			s.flushed(300)
			followed := s.DB
			if readOnly {
				followed = open(t, "/src", s.with(sift.Options{ReadOnly: true, Key: opts.Key}))
			}
			test(t, s, followed)
		})
	}
}

func TestFollowCoversEveryMomentWithinASecond(t *testing.T) {
	inAndBeside(t, withHistory, func(t *testing.T, s *source, followed *sift.DB) {
		b := newBucket()
		r := backup.Repo{Storage: b}
		stop := follow(t, r, followed)
		var moments []moment
		for i := range 6 {
			moments = append(moments, s.change(1), s.change(20), s.flushed(i%2*50))
			aSecond()
			checkMoments(t, r, moment{latest, s.want})
		}
		checkMoments(t, r, moments...)
		points, err := r.Points(t.Context())
		if ok(t, err); len(points) != 2 || points[1].Position != positionOf(t, s.DB) {
			t.Errorf("the points are %+v", points)
		}
		sent := b.putBytes
		if time.Sleep(10 * time.Second); b.putBytes != sent {
			t.Error("something was sent for an idle store")
		}
		s.change(20)
		wantError(t, stop(), context.Canceled)
		checkMoments(t, r, moment{latest, s.want})
		ok(t, r.Verify(t.Context()))
		if copied := restoredSource(t, r, moment{}, sift.Options{}, 2); positionOf(t, copied.DB) != positionOf(t, s.DB) {
			t.Error("the restored store has another position")
		}
	})
}

func TestFollowWithoutHistory(t *testing.T) {
	inAndBeside(t, sift.Options{}, func(t *testing.T, s *source, followed *sift.DB) {
		r := backup.Repo{Storage: newBucket()}
		stop := follow(t, r, followed)
		for range 3 {
			s.change(20)
			aSecond()
			checkMoments(t, r, moment{latest, s.want})
			s.flushed(20)
			aSecond()
			checkMoments(t, r, moment{latest, s.want})
		}
		s.flushed(20)
		wantError(t, stop(), context.Canceled)
		checkMoments(t, r, moment{latest, s.want})
		ok(t, r.Verify(t.Context()))
	})
}

func TestFollowSendsALargeIngestWithinASecond(t *testing.T) {
	for _, historyBytes := range []int64{0, 64 << 20} {
		inAndBeside(t, sift.Options{HistoryBytes: historyBytes, MemtableBytes: 64 << 10}, func(t *testing.T, s *source, followed *sift.DB) {
			r := backup.Repo{Storage: newBucket()}
			follow(t, r, followed)
			for round := range 2 {
				s.change(20 * round)
				ok(t, s.Ingest(t.Context(), func(yield func(sift.Entry, error) bool) {
					for i, more := 0, true; i < 100 && more; i++ {
						e := sift.Entry{Key: fmt.Append(nil, "ingested", round, i), Value: make([]byte, 1<<10)}
						s.want[string(e.Key)] = valueOf(e)
						more = yield(e, nil)
					}
				}))
				aSecond()
				checkMoments(t, r, moment{latest, s.want})
			}
			if ingests := s.Stats().Writes.Ingests; ingests != 2 {
				t.Errorf("%d ingests were large", ingests)
			}
		})
	}
}

func TestFollowKeepsUpWithManyChunksATick(t *testing.T) {
	inAndBeside(t, withHistory, func(t *testing.T, s *source, followed *sift.DB) {
		r := backup.Repo{Storage: newBucket()}
		stop := follow(t, r, followed)
		for _, settle := range []func(){aSecond, func() { wantError(t, stop(), context.Canceled) }} {
			for range 4 {
				ok(t, s.Put([]byte("large"), make([]byte, 4<<20)))
			}
			settle()
			points, err := r.Points(t.Context())
			if ok(t, err); points[len(points)-1].Position != positionOf(t, s.DB) {
				t.Errorf("the points are %+v", points)
			}
		}
	})
}

func TestFollowRidesOutAnOutage(t *testing.T) {
	for name, historyBytes := range map[string]int64{"history holds": 64 << 20, "history is gone": 1} {
		inBubble(t, name, func(t *testing.T) {
			var down atomic.Bool
			var log bytes.Buffer
			s := newSource(t, sift.Options{HistoryBytes: historyBytes, Logger: slog.New(slog.NewTextHandler(&log, nil))}, 1)
			r := backup.Repo{Storage: newBucket()}
			down.Store(true)
			stop := follow(t, backup.Repo{Storage: gated{r.Storage, func(string, string) error {
				if down.Load() {
					return errLostReply
				}
				return nil
			}}}, s.DB)
			var moments []moment
			for i := range 3 {
				down.Store(true)
				for range 4 {
					if m := s.flushed(30); i > 0 && historyBytes > 1 {
						moments = append(moments, m)
					}
					time.Sleep(time.Minute)
				}
				down.Store(false)
				time.Sleep(5 * time.Second)
				checkMoments(t, r, moment{latest, s.want})
			}
			checkMoments(t, r, moments...)
			ok(t, r.Verify(t.Context()))
			wantError(t, stop(), context.Canceled)
			if ok(t, s.Close()); !strings.Contains(log.String(), errLostReply.Error()) {
				t.Errorf("the outage is not in the log: %s", &log)
			}
		})
	}
}

func TestFollowCoversTheTimeItWasDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := newSource(t, withHistory, 1), backup.Repo{Storage: newBucket()}
		s.flushed(100)
		var moments []moment
		for i := range 4 {
			stop := follow(t, r, s.DB)
			moments = append(moments, s.change(10))
			aSecond()
			wantError(t, stop(), context.Canceled)
			moments = append(moments, s.flushed(10))
			ok(t, s.Close())
			s.open(withHistory)
			if moments = append(moments, s.change(10), s.change(10)); i%2 == 0 {
				s.save(r)
			}
		}
		follow(t, r, s.DB)
		aSecond()
		checkMoments(t, r, moments...)
		ok(t, r.Verify(t.Context()))
	})
}

func TestFollowSavesAgainWithoutPausing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, b := newSource(t, withHistory, 1), newBucket()
		r := backup.Repo{Storage: b}
		follow(t, backup.Repo{Storage: gated{b, func(request, name string) error {
			if request == "put" && strings.HasPrefix(name, "file_") {
				time.Sleep(10 * time.Minute)
			}
			return nil
		}}}, s.DB)
		var last moment
		for range 20 {
			last = s.flushed(5)
			aSecond()
			checkMoments(t, r, moment{latest, s.want})
			time.Sleep(5 * time.Minute)
		}
		time.Sleep(time.Hour)
		ok(t, r.Prune(t.Context(), last.at))
		if chunks := len(b.named("chunk_")); chunks > 10 || len(b.named("point_")) != 1 {
			t.Errorf("%d chunks are left, and %v", chunks, b.named("point_"))
		}
		checkMoments(t, r, last)
	})
}

func TestTwoFollowersDoNoHarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := newSource(t, withHistory, 1), backup.Repo{Storage: newBucket()}
		var moments []moment
		for i := range 16 {
			if i == 0 || i == 3 {
				follow(t, r, open(t, "/src", s.with(sift.Options{ReadOnly: true})))
			}
			moments = append(moments, s.change(10))
			time.Sleep(130 * time.Millisecond)
		}
		aSecond()
		checkMoments(t, r, moments...)
		s.save(r)
		ok(t, r.Prune(t.Context(), moments[9].at))
		checkMoments(t, r, moments[9:]...)
		ok(t, r.Verify(t.Context()))
	})
}

func TestFollowEndsWhenTheStoreCloses(t *testing.T) {
	for _, opts := range []sift.Options{{}, withHistory} {
		inAndBeside(t, opts, func(t *testing.T, _ *source, followed *sift.DB) {
			stop := follow(t, backup.Repo{Storage: newBucket()}, followed)
			ok(t, followed.Close())
			aSecond()
			wantError(t, stop(), sift.ErrClosed)
		})
	}
}
