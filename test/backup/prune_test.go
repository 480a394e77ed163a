package backup

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
)

// lived returns a repo of points and chunks, in which merges have replaced the tables, and its moments.
func lived(t *testing.T, opts sift.Options) (s *source, b *bucket, moments []moment) {
	opts.HistoryBytes = withHistory.HistoryBytes
	s, b = newSource(t, opts, 1), newBucket()
	r := backup.Repo{Storage: b, Key: opts.Key}
	s.flushed(60)
	s.change(5)
	stop := follow(t, r, s.DB)
	for range 2 {
		moments = append(moments, s.change(10))
		aSecond()
		moments = append(moments, s.change(10))
		ok(t, s.Compact(t.Context(), sift.Range{}))
		s.change(5)
		moments = append(moments, s.save(r), s.change(10))
		aSecond()
	}
	wantError(t, stop(), context.Canceled)
	return s, b, moments
}

func TestPruneKeepsThatTimeAndAllLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start, moments := lived(t, sift.Options{})
		for i, m := range moments {
			r := backup.Repo{Storage: start.clone()}
			ok(t, r.Prune(t.Context(), m.at))
			ok(t, r.Verify(t.Context()))
			checkMoments(t, r, moments[i:]...)
			for _, earlier := range moments[:i] {
				if got, err := restored(t, r, earlier.at); err == nil {
					earlier.want.check(t, got)
				} else {
					wantError(t, err, sift.ErrInvalid)
				}
			}
		}
		r := backup.Repo{Storage: start}
		ok(t, r.Prune(t.Context(), time.Time{}))
		checkMoments(t, r, moments[0])
		ok(t, s.Compact(t.Context(), sift.Range{}))
		last := s.save(r)
		ok(t, r.Prune(t.Context(), farFuture))
		checkMoments(t, r, last)
		const pointAndFloorWithHeads = 4
		if names := start.named(""); len(names) != len(s.named("/src", ".sst"))+len(s.named("/src", ".val"))+pointAndFloorWithHeads {
			t.Errorf("more than one point is left: %v", names)
		}
	})
}

func TestInterruptedPruneIsFinishedByTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, start, moments := lived(t, sift.Options{})
		kept, whole := moments[6:], start.clone()
		ok(t, backup.Repo{Storage: whole}.Prune(t.Context(), kept[0].at))
		atEachRequest(func(gate func(backup.Storage, func(bool) error) backup.Repo) {
			b := start.clone()
			r := backup.Repo{Storage: b}
			_ = gate(b, func(bool) error { return errLostReply }).Prune(t.Context(), kept[0].at)
			ok(t, r.Verify(t.Context()))
			checkMoments(t, r, kept...)
			ok(t, r.Prune(t.Context(), kept[0].at))
			for _, prefix := range []string{"file_", "point_", "chunk_"} {
				if got, want := b.named(prefix), whole.named(prefix); len(got) != len(want) {
					t.Fatalf("left %v, want %v", got, want)
				}
			}
		})
	})
}

// Here a Save wants files that only an old point has, and a Prune wants to delete them.
func TestPruneBesideSave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := newSource(t, sift.Options{}, 1), newBucket()
		s.flushed(200)
		other := restoredSource(t, backup.Repo{Storage: start}, s.save(backup.Repo{Storage: start}), sift.Options{}, 2)
		other.change(100)
		ok(t, other.Compact(t.Context(), sift.Range{}))
		kept := other.save(backup.Repo{Storage: start})
		s.change(10)
		var saved moment
		calls := []func(backup.Repo){
			func(r backup.Repo) { saved = s.save(r) },
			func(r backup.Repo) { ok(t, r.Prune(t.Context(), kept.at)) },
		}
		for i, outer := range calls {
			atEachRequest(func(gate func(backup.Storage, func(bool) error) backup.Repo) {
				r, met := backup.Repo{Storage: start.clone()}, false
				outer(gate(r.Storage, func(first bool) error {
					if first {
						calls[1-i](r)
						met = true
					}
					return nil
				}))
				if met {
					ok(t, r.Verify(t.Context()))
					checkMoments(t, r, kept, saved, moment{latest, s.want})
				}
			})
		}
	})
}

func TestPruneBesideFollow(t *testing.T) {
	inAndBeside(t, withHistory, func(t *testing.T, s *source, followed *sift.DB) {
		r := backup.Repo{Storage: newBucket()}
		follow(t, backup.Repo{Storage: gated{r.Storage, func(request, _ string) error {
			if request == "put" {
				time.Sleep(20 * time.Millisecond)
			}
			return nil
		}}}, followed)
		aSecond()
		for i := range effort(20) {
			s.change(10)
			time.Sleep(time.Duration(i*37%600) * time.Millisecond)
			if i%4 == 0 {
				ok(t, s.Compact(t.Context(), sift.Range{}))
			}
			// This view lacks a change that is older than its point.
			view := open(t, "/src", s.with(sift.Options{ReadOnly: true}))
			s.change(5)
			_, err := r.Save(t.Context(), view)
			ok(t, err)
			ok(t, view.Close())
			now := s.change(0)
			ok(t, r.Prune(t.Context(), now.at))
			next := s.change(i % 2 * 10)
			aSecond()
			checkMoments(t, r, now, next, moment{latest, s.want})
			ok(t, r.Verify(t.Context()))
		}
	})
}

func TestChunkAfterAPruneIsSoundBeforeItsHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := newSource(t, withHistory, 1), backup.Repo{Storage: newBucket()}
		var pruned atomic.Bool
		follow(t, backup.Repo{Storage: gated{r.Storage, func(request, name string) error {
			if pruned.Load() && request == "put" && strings.HasPrefix(name, "head_") {
				return errOutage
			}
			return nil
		}}}, s.DB)
		s.change(5)
		aSecond()
		s.save(r)
		ok(t, r.Prune(t.Context(), time.Now()))
		pruned.Store(true)
		s.change(5)
		aSecond()
		ok(t, r.Verify(t.Context()))
		checkMoments(t, r, moment{latest, s.want})
	})
}

func TestReadersBesidePrune(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start, _ := lived(t, sift.Options{})
		ok(t, s.Compact(t.Context(), sift.Range{}))
		for _, read := range []func(backup.Repo){
			func(r backup.Repo) { checkMoments(t, r, moment{latest, s.want}) },
			func(r backup.Repo) { ok(t, r.Verify(t.Context())) },
			func(r backup.Repo) { ok(t, r.Prune(t.Context(), time.Now())) },
			func(r backup.Repo) {
				_, err := r.Points(t.Context())
				ok(t, err)
			},
		} {
			atEachRequest(func(gate func(backup.Storage, func(bool) error) backup.Repo) {
				r := backup.Repo{Storage: start.clone()}
				read(gate(r.Storage, func(first bool) error {
					if first {
						s.save(r)
						ok(t, r.Prune(t.Context(), farFuture))
					}
					return nil
				}))
			})
		}
	})
}
