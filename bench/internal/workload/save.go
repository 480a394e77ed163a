package workload

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/siftkv/sift/backup"
	"github.com/siftkv/sift/bench/internal/host"
)

// nightlySaves overwrites a random 1% of the keys, lets the store come to rest and saves it,
// night after night. It reports how much the repo grows, as a share of the first save.
func nightlySaves(s *session, name string) (err error) {
	const nights = 14
	ctx, dir := context.Background(), filepath.Join(s.Dir, "repo")
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := errors.Join(os.RemoveAll(dir), s.openLoaded(s.defaults(), true)); err != nil {
		return err
	}
	repo, p, w := backup.Repo{Storage: backup.Dir(dir)}, newPasses(s.data, s.data.Keys), s.worker()
	var sizes [1 + nights]int64
	var saving time.Duration
	var worst int64
	for night := range sizes {
		for i := 0; night > 0 && i < s.data.Keys/100 && err == nil; i++ {
			err = p.put(w, i)
		}
		if err = errors.Join(err, s.settle()); err != nil {
			return err
		}
		start := time.Now()
		if _, err := repo.Save(ctx, s.siftDB()); err != nil {
			return err
		}
		took := time.Since(start)
		if sizes[night], err = host.DiskBytes(dir); err != nil {
			return err
		}
		if night > 0 {
			saving, worst = saving+took, max(worst, sizes[night]-sizes[night-1])
		}
	}
	s.report(name+"/mean", Sample{Value: float64(sizes[nights]-sizes[0]) / nights / float64(sizes[0])})
	s.report(name+"/worst", Sample{Value: float64(worst) / float64(sizes[0])})
	s.report(name+"/time", Sample{Value: saving.Seconds() / nights})
	return steps(
		s.discard,
		func() error { return repo.Restore(ctx, s.scratchDir(), time.Time{}) },
		func() error { return s.open(s.defaults()) },
		func() error { return p.readBack(s.worker()) },
	)
}
