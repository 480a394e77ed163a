package backup

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
	"github.com/siftkv/sift/internal/base"
)

func TestEveryPointRestores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := newSource(t, sift.Options{}, 1), backup.Repo{Storage: newBucket()}
		moments, positions := []moment{s.save(r)}, []sift.Position{{}}
		for i := range 12 {
			if s.change(100); i%3 == 0 {
				s.flushed(300)
			}
			switch i {
			case 5:
				ok(t, s.Compact(t.Context(), sift.Range{Start: key(200), End: key(900)}))
			case 7:
				ok(t, s.Close())
				s.open(sift.Options{})
			}
			moments, positions = append(moments, s.save(r)), append(positions, positionOf(t, s.DB))
		}
		checkMoments(t, r, moments...)
		checkMoments(t, r, moment{latest, s.want}, moment{farFuture, s.want}, moment{moments[4].at.Add(-1), moments[3].want})
		ok(t, r.Verify(t.Context()))
		points, err := r.Points(t.Context())
		if ok(t, err); len(points) != len(moments) {
			t.Fatalf("%d points, want %d", len(points), len(moments))
		}
		for i, p := range points {
			copied := restoredSource(t, r, moments[i], sift.Options{}, 2)
			if !p.Time.Equal(moments[i].at) || p.Position != positions[i] || positionOf(t, copied.DB) != p.Position || p.NewBytes > p.Bytes {
				t.Errorf("point %d is %+v, want it at %v and %v", i, p, moments[i].at, positions[i])
			}
		}
		_, err = restored(t, r, moments[0].at.Add(-1))
		wantError(t, err, sift.ErrInvalid)
		if covered := moments[0].at.UTC().Format(time.RFC3339Nano) + " to " + moments[12].at.UTC().Format(time.RFC3339Nano); !strings.Contains(err.Error(), covered) {
			t.Errorf("%q does not name %s", err, covered)
		}
	})
}

func TestLargeValuesAreBackedUpWhereverTheyLie(t *testing.T) {
	for _, opts := range []sift.Options{{}, withHistory, {HistoryBytes: 1 << 20, Key: bytes.Repeat([]byte{1}, 32)}} {
		inAndBeside(t, opts, func(t *testing.T, s *source, followed *sift.DB) {
			b, random := newBucket(), seeded(1)
			r := backup.Repo{Storage: b, Key: opts.Key}
			var moments []moment
			for round := range 8 {
				aSecond()
				for range 1 + round%2*10 {
					s.want.put(t, s.DB, sift.Entry{Key: key(random.IntN(20)), Value: []byte(largeValue(random))})
				}
				switch round {
				case 2:
					s.flushed(300)
				case 3:
					follow(t, r, followed)
					ok(t, s.Flush())
				case 5:
					ok(t, s.Compact(t.Context(), sift.Range{}))
				}
				aSecond()
				moments = append(moments, s.change(0))
				if ok(t, followed.Refresh()); round < 3 || round%2 == 0 {
					p, err := r.Save(t.Context(), followed)
					ok(t, err)
					moments[round].at = p.Time
				}
			}
			checkMoments(t, r, moments...)
			ok(t, r.Prune(t.Context(), moments[6].at))
			ok(t, r.Verify(t.Context()))
			// A restored store must be able to go on, and to merge what it was given.
			copied := restoredSource(t, r, moments[7], opts, 2)
			copied.want.put(t, copied.DB, sift.Entry{Key: key(1), Value: []byte(largeValue(random))})
			ok(t, copied.Compact(t.Context(), sift.Range{}))
			checkMoments(t, r, copied.save(r))
			for name, data := range b.all() {
				if opts.Key != nil && bytes.Contains(data, []byte("vvvvv")) {
					t.Errorf("%s has a value in clear", name)
				}
			}
		})
	}
}

func TestSaveOfACrashedStoreWithClippedTables(t *testing.T) {
	d, want := crashed(t, 1)
	r := backup.Repo{Storage: newBucket()}
	_, err := r.Save(t.Context(), open(t, "/src", d.with(sift.Options{ReadOnly: true})))
	ok(t, err)
	checkMoments(t, r, moment{latest, want})
}

func TestSaveSendsOnlyWhatTheRepoLacks(t *testing.T) {
	for _, readOnly := range []bool{false, true} {
		inBubble(t, fmt.Sprint("read-only=", readOnly), func(t *testing.T) {
			s, b := newSource(t, sift.Options{}, 1), newBucket()
			save := func() backup.Point {
				db := s.DB
				if readOnly {
					db = open(t, "/src", s.with(sift.Options{ReadOnly: true}))
				}
				before := b.putBytes
				p, err := backup.Repo{Storage: b}.Save(t.Context(), db)
				if ok(t, err); b.putBytes-before > p.NewBytes+8<<10 {
					t.Errorf("%d bytes were sent for %+v", b.putBytes-before, p)
				}
				return p
			}
			s.flushed(2000)
			s.change(1000)
			first := save()
			if again := save(); first.NewBytes != first.Bytes || again.NewBytes != 0 || again.Bytes != first.Bytes {
				t.Errorf("%+v, and then with no change %+v", first, again)
			}
			for range 3 { // The memtable is not sent again either.
				s.change(10)
				if p := save(); p.NewBytes == 0 || p.NewBytes > 1000 {
					t.Errorf("ten writes took %d bytes", p.NewBytes)
				}
			}
			checkMoments(t, backup.Repo{Storage: b}, moment{latest, s.want})
		})
	}
}

func TestNightlySavesSendUnderFivePercent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys, nights = 20_000, 14
		d, b, random := newDisk(t), newBucket(), seeded(1)
		opts := sift.Options{MemtableBytes: 256 << 10, NoSync: true}
		opts.SetEnv(engineOn(d, 64<<10))
		db := open(t, "/src", opts)
		put := func(i int) {
			ok(t, db.Put(key(i), fmt.Appendf(nil, "%x", [6]uint64{random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64()})))
		}
		for i := range keys {
			put(i)
		}
		ok(t, db.Compact(t.Context(), sift.Range{}))
		first, err := backup.Repo{Storage: b}.Save(t.Context(), db)
		ok(t, err)
		before := b.putBytes
		for range nights {
			for range keys / 100 {
				put(random.IntN(keys))
			}
			time.Sleep(24 * time.Hour)
			_, err := backup.Repo{Storage: b}.Save(t.Context(), db)
			ok(t, err)
		}
		share := float64(b.putBytes-before) / nights / float64(first.Bytes)
		if t.Logf("%.1f%% of the store was sent a night", 100*share); share > 0.05 {
			t.Fail()
		}
	})
}

func TestSaveRefusesADamagedStore(t *testing.T) {
	d, _ := crashed(t, 1)
	for _, table := range d.tables("/src")[:3] {
		image, b := &disk{d.Kill(), t}, newBucket()
		image.edit("/src/"+base.TableFile.Name(table.File), flipAt(100))
		r := backup.Repo{Storage: b}
		_, err := r.Save(t.Context(), open(t, "/src", image.with(sift.Options{ReadOnly: true})))
		wantError(t, err, sift.ErrCorrupt)
		_, err = restored(t, r, latest)
		wantError(t, err, fs.ErrNotExist)
		// The next Save must not find the damaged bytes in the repo.
		_, err = r.Save(t.Context(), open(t, "/src", d.with(sift.Options{ReadOnly: true})))
		ok(t, err)
		checkMoments(t, r, moment{latest, d.contents("/src")})
	}
}

func TestInterruptedSaveHarmsNothingAndIsResumed(t *testing.T) {
	for _, failure := range []error{errOutage, errLostReply} {
		inBubble(t, failure.Error(), func(t *testing.T) {
			s, start := newSource(t, sift.Options{}, 1), newBucket()
			s.flushed(200)
			old := s.save(backup.Repo{Storage: start})
			s.flushed(400)
			s.change(20)
			atEachRequest(func(gate func(backup.Storage, func(bool) error) backup.Repo) {
				b := start.clone()
				r := backup.Repo{Storage: b}
				_, saveErr := gate(b, func(first bool) error {
					if first {
						return failure
					}
					return errOutage
				}).Save(t.Context(), s.DB)
				ok(t, r.Verify(t.Context()))
				got, err := restored(t, r, latest)
				if ok(t, err); saveErr == nil || !maps.Equal(got, old.want) {
					s.want.check(t, got)
				}
				checkMoments(t, r, old, s.save(r))
				const tails = 2
				if files := b.named("file_"); len(files) > s.storedFiles("/src")+tails {
					t.Errorf("a table was sent twice: %v", files)
				}
			})
		})
	}
}

func TestStaleViewNeverHidesALaterBackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := newSource(t, sift.Options{}, 1), backup.Repo{Storage: newBucket()}
		old := s.change(50)
		stale := open(t, "/src", s.with(sift.Options{ReadOnly: true}))
		s.change(50)
		_, err := r.Save(t.Context(), stale)
		ok(t, err)
		checkMoments(t, r, moment{latest, old.want})
		ok(t, s.Close())
		s.open(sift.Options{})
		s.change(50)
		s.save(r)
		time.Sleep(time.Second)
		_, err = r.Save(t.Context(), stale)
		ok(t, err)
		checkMoments(t, r, moment{latest, s.want})
	})
}

func TestLatestIsLatestWhateverTheClockSaid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, r, want := newDisk(t), backup.Repo{Storage: newBucket()}, model{}
		for i, skew := range []time.Duration{0, 1000 * time.Hour, 0, -1000 * time.Hour, 0} {
			env, opts := engineOn(d, 0), sift.Options{}
			env.ClockSkew = func() time.Duration { return skew }
			opts.SetEnv(env)
			db := open(t, "/src", opts)
			want.write(t, db, seeded(i), 30)
			_, err := r.Save(t.Context(), db)
			ok(t, err)
			ok(t, db.Close())
			ok(t, r.Prune(t.Context(), time.Now()))
			checkMoments(t, r, moment{latest, want})
			aSecond()
		}
	})
}

func TestAnotherStoreIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, stranger, b := newSource(t, sift.Options{}, 1), newSource(t, sift.Options{}, 2), newBucket()
		r := backup.Repo{Storage: b}
		s.flushed(100)
		stranger.flushed(100)
		s.save(r)
		before := b.all()
		_, err := r.Save(t.Context(), stranger.DB)
		wantError(t, err, sift.ErrInvalid)
		wantError(t, r.Follow(t.Context(), stranger.DB), sift.ErrInvalid)
		if !maps.EqualFunc(before, b.all(), bytes.Equal) {
			t.Error("the repo has changed")
		}
		// If both find it empty, each Save that succeeds can be restored.
		atEachRequest(func(gate func(backup.Storage, func(bool) error) backup.Repo) {
			b := newBucket()
			r := backup.Repo{Storage: b}
			var saved []moment
			save := func(r backup.Repo, s *source) {
				time.Sleep(time.Millisecond)
				if p, err := r.Save(t.Context(), s.DB); err == nil {
					saved = append(saved, moment{p.Time, s.want})
				} else {
					wantError(t, err, sift.ErrInvalid)
				}
			}
			save(gate(b, func(first bool) error {
				if first {
					save(r, stranger)
				}
				return nil
			}), s)
			if checkMoments(t, r, saved...); len(saved) == 0 {
				t.Fatal("both were refused")
			}
		})
	})
}

func TestDivergedStoresShareARepo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, r := newSource(t, withHistory, 1), backup.Repo{Storage: newBucket()}
		a.flushed(300)
		follow(t, r, a.DB)
		moments := []moment{a.change(20), a.change(20), a.change(20)}
		aSecond()
		b := restoredSource(t, r, moments[1], sift.Options{}, 2)
		moments = append(moments, b.save(r))
		checkMoments(t, r, moment{latest, b.want}) // Going back is how a mistake is undone.
		for range 3 {                              // The two use the same commit numbers.
			b.change(20)
			moments = append(moments, b.save(r), a.change(20))
			aSecond()
		}
		checkMoments(t, r, moments...)
		ok(t, r.Verify(t.Context()))

		// When only the other store's point is kept, the follower notices and saves again.
		b.save(r)
		ok(t, r.Prune(t.Context(), time.Now()))
		checkMoments(t, r, moment{latest, b.want})
		a.change(20)
		aSecond()
		checkMoments(t, r, moment{latest, a.want})
		ok(t, r.Verify(t.Context()))
	})
}

func TestEncryptedRepo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second, b := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32), newBucket()
		opts := withHistory
		opts.Key = first
		s, old, renewed := newSource(t, opts, 1), backup.Repo{Storage: b, Key: first}, backup.Repo{Storage: b, Key: second}
		s.flushed(300)
		s.change(30)
		early := []moment{s.save(old)}
		stop := follow(t, old, s.DB)
		early = append(early, s.change(30))
		aSecond()
		for _, wrong := range []backup.Repo{{Storage: b}, renewed} {
			_, err := wrong.Save(t.Context(), s.DB)
			wantError(t, err, sift.ErrKey)
			wantError(t, wrong.Follow(t.Context(), s.DB), sift.ErrKey)
			wantError(t, wrong.Verify(t.Context()), sift.ErrKey)
			_, err = restored(t, wrong, latest)
			wantError(t, err, sift.ErrKey)
		}

		ok(t, s.Rekey(t.Context(), second))
		s.change(30)
		aSecond()
		wantError(t, stop(), sift.ErrKey)
		follow(t, renewed, s.DB)
		late := s.change(30)
		aSecond()
		checkMoments(t, old, early...)
		checkMoments(t, renewed, late)
		_, err := restored(t, old, latest)
		wantError(t, err, sift.ErrKey)
		ok(t, renewed.Verify(t.Context()))
		for name, data := range b.all() {
			if bytes.Contains(data, []byte("key0")) || bytes.Contains(data, []byte("vvvvv")) {
				t.Errorf("%s has a key or a value in clear", name)
			}
		}
		ok(t, backup.Repo{Storage: b}.Prune(t.Context(), late.at))
		checkMoments(t, renewed, late)

		plain := backup.Repo{Storage: newBucket()}
		newSource(t, sift.Options{}, 2).save(plain)
		plain.Key = first
		_, err = restored(t, plain, latest)
		wantError(t, err, sift.ErrKey)
	})
}

func TestRepoRefusesBadArguments(t *testing.T) {
	db, r, ctx := open(t, "", sift.Options{InMemory: true}), backup.Repo{Storage: newBucket()}, t.Context()
	save := func(ctx context.Context, r backup.Repo, db *sift.DB) error {
		_, err := r.Save(ctx, db)
		return err
	}
	for _, err := range []error{
		save(ctx, backup.Repo{}, db), save(ctx, r, nil), save(nil, r, db), //nolint:staticcheck // That is the mistake.
		save(ctx, backup.Repo{Storage: r.Storage, Key: []byte("short")}, db), save(ctx, backup.Repo{Storage: backup.Dir("")}, db),
		r.Follow(ctx, nil), r.Restore(ctx, "", latest), r.Restore(ctx, t.TempDir(), latest), backup.Repo{}.Verify(ctx), backup.Repo{}.Prune(ctx, latest),
	} {
		wantError(t, err, sift.ErrInvalid)
	}
	ok(t, save(ctx, r, db))
	wantError(t, r.Restore(ctx, ".", latest), fs.ErrExist)
	ok(t, db.Close())
	wantError(t, save(ctx, r, db), sift.ErrClosed)
	wantError(t, r.Follow(ctx, db), sift.ErrClosed)
}
