package backup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
)

func wantDamageTo(t *testing.T, err error, names ...string) {
	t.Helper()
	if damage, found := errors.AsType[*sift.CorruptError](err); !found || !slices.Contains(names, damage.File) {
		t.Fatalf("got %v, want damage to %v", err, names)
	}
}

// checkRightOrDamaged wants each moment to be restored exactly, or one of the names in the error.
func checkRightOrDamaged(t *testing.T, r backup.Repo, moments []moment, names ...string) {
	t.Helper()
	for _, m := range moments {
		if got, err := restored(t, r, m.at); err == nil {
			m.want.check(t, got)
		} else {
			wantDamageTo(t, err, names...)
		}
	}
}

func TestDamagedObjectIsNamedAndNeverGivesAnotherStore(t *testing.T) {
	for name, key := range map[string][]byte{"plain": nil, "encrypted": bytes.Repeat([]byte{7}, 32)} {
		inBubble(t, name, func(t *testing.T) {
			s, start, moments := lived(t, sift.Options{Key: key})
			moments = append(moments, moment{latest, s.want})
			names, random := start.named(""), seeded(1)
			for i, name := range names {
				if testing.Short() && i%3 > 0 {
					continue
				}
				data, other := start.objects[name], names[(i+1)%len(names)]
				for kind, damaged := range [][]byte{
					nil, // missing
					data[:random.IntN(len(data))],
					flipAt(random.IntN(len(data)))(bytes.Clone(data)),
					append(bytes.Clone(data), 0),
					start.objects[other],
				} {
					b := start.clone()
					if b.objects[name] = damaged; kind == 0 {
						delete(b.objects, name)
					}
					r := backup.Repo{Storage: b, Key: key}
					wantDamageTo(t, r.Verify(t.Context()), name)
					if kind == 0 && !testing.Short() {
						checkRightOrDamaged(t, r, moments, name)
					} else {
						checkRightOrDamaged(t, r, []moment{moments[random.IntN(len(moments))], moments[len(moments)-1]}, name)
					}
				}
			}
		})
	}
}

func TestEveryByteOfAnObjectIsChecked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, b := bytes.Repeat([]byte{7}, 32), newBucket()
		s, r := newSource(t, sift.Options{Key: key}, 1), backup.Repo{Storage: b, Key: key}
		s.change(2)
		s.save(r)
		for name, data := range b.all() {
			for at := range data {
				for _, damaged := range [][]byte{flipAt(at)(bytes.Clone(data)), data[:at]} {
					b.objects[name] = damaged
					wantDamageTo(t, r.Verify(t.Context()), name)
				}
			}
			b.objects[name] = data
		}
	})
}

func TestSeveralLostObjectsNeverGiveAnOlderStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := newSource(t, withHistory, 1), newBucket()
		stop := follow(t, backup.Repo{Storage: start}, s.DB)
		var moments []moment
		for range 5 {
			moments = append(moments, s.change(5))
			aSecond()
		}
		_ = stop()
		for range 3 {
			s.change(5)
			moments = append(moments, s.save(backup.Repo{Storage: start}))
		}
		chunks, points := start.named("chunk_"), start.named("point_")
		for _, lost := range [][]string{chunks[1:3], chunks[3:], chunks, {points[0], "head_" + points[0]}, {points[2], "head_" + points[2]}} {
			b := start.clone()
			for _, name := range lost {
				delete(b.objects, name)
			}
			wantDamageTo(t, backup.Repo{Storage: b}.Verify(t.Context()), lost...)
			checkRightOrDamaged(t, backup.Repo{Storage: b}, moments, lost...)
		}
	})
}

func TestDamageStopsPruneButNotBackups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start, moments := lived(t, sift.Options{})
		for _, name := range start.named("") {
			b := start.clone()
			r := backup.Repo{Storage: b}
			delete(b.objects, name)
			// While the newest state is not whole, the older ones must stay.
			if _, broken := restored(t, r, latest); broken != nil {
				wantDamageTo(t, r.Prune(t.Context(), farFuture), name)
				checkRightOrDamaged(t, r, moments[:1], name)
			}
			if strings.HasPrefix(name, "point_") {
				points, err := r.Points(t.Context())
				if wantDamageTo(t, err, name); len(points) < 2 {
					t.Errorf("the sound points are not listed: %v", points)
				}
			}
			s.save(r)
			checkMoments(t, r, moment{latest, s.want})
			ok(t, r.Prune(t.Context(), farFuture))
			ok(t, r.Verify(t.Context()))
		}
	})
}

func TestVerifySaysThatThereIsNoBackup(t *testing.T) {
	for _, storage := range []backup.Storage{newBucket(), backup.Dir(t.TempDir()), backup.Dir(filepath.Join(t.TempDir(), "mistyped"))} {
		err := backup.Repo{Storage: storage}.Verify(t.Context())
		wantError(t, err, sift.ErrInvalid)
		wantError(t, err, fs.ErrNotExist)
	}
}

func TestBrokenTransferIsNotDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, b := newSource(t, sift.Options{}, 1), newBucket()
		s.save(backup.Repo{Storage: b})
		if err := (backup.Repo{Storage: breaksOff{b}}).Verify(t.Context()); !errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, sift.ErrCorrupt) {
			t.Errorf("got %v", err)
		}
	})
}

// breaksOff fails each download as net/http does when the connection is lost.
type breaksOff struct{ backup.Storage }

func (breaksOff) Get(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF)), nil
}
