package workload

import (
	"context"
	"errors"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/host"
)

// A waste counts the blocks that filters failed to spare gets of absent keys.
type waste struct{ gets, reads int64 }

func (w waste) perThousand() float64 { return 1000 * float64(w.reads) / float64(max(1, w.gets)) }

// count runs gets of absent keys, which return their number. Nothing else may read
// meanwhile, as the peers' counters do not tell a false positive from a true one.
func (w *waste) count(store engine.Store, gets func() (int, error)) error {
	before, beforeErr := store.FilterPasses()
	n, err := gets()
	if errors.Is(beforeErr, errors.ErrUnsupported) {
		return err
	}
	after, afterErr := store.FilterPasses()
	w.gets, w.reads = w.gets+int64(n), w.reads+after-before
	return errors.Join(beforeErr, err, afterErr)
}

// absentWorker reads by the path that asks every filter, so that all its reads are counted.
func (s *session) absentWorker() *Worker {
	paths := s.store.ReadPaths()
	return s.newWorker(s.store, paths[len(paths)-1])
}

// A reader makes paced gets beside a writer, of present and of absent keys by turns.
type reader struct {
	store           engine.Store
	present, absent *Worker
	get             operation // of a present key
	scan            operation // if set, it takes a short turn of its own
	schedule        schedule

	start       time.Time
	reads       int
	latency     *hdrhistogram.Histogram // from the call
	sinceDue    *hdrhistogram.Histogram // which adds the wait for a processor and for earlier gets
	scanLatency *hdrhistogram.Histogram
	waste       waste
	worstSecond float64 // wasted reads per thousand
}

func (r *reader) run(ctx context.Context) (err error) {
	r.latency, r.sinceDue, r.scanLatency, r.start = newHistogram(), newHistogram(), newHistogram(), time.Now()
	gets := r.schedule.rate / 20
	secondStart, earlier := r.start, waste{}
	for err == nil && (ctx.Err() == nil || r.reads == 0) {
		_, err = r.turn(ctx, r.present, r.get, gets, r.latency)
		err = errors.Join(err, r.waste.count(r.store, func() (int, error) {
			return r.turn(ctx, r.absent, getAbsent(nil), gets, r.latency)
		}))
		if r.scan != nil && err == nil {
			_, err = r.turn(ctx, r.present, r.scan, gets/5, r.scanLatency)
		}
		if time.Since(secondStart) >= time.Second {
			second := waste{r.waste.gets - earlier.gets, r.waste.reads - earlier.reads}
			r.worstSecond, secondStart, earlier = max(r.worstSecond, second.perThousand()), time.Now(), r.waste
		}
	}
	r.worstSecond = max(r.worstSecond, r.waste.perThousand())
	return err
}

// turn makes up to limit reads, and at least one.
func (r *reader) turn(ctx context.Context, w *Worker, read operation, limit int, latency *hdrhistogram.Histogram) (n int, err error) {
	for ; n == 0 || n < limit && err == nil && ctx.Err() == nil; n++ {
		due := r.schedule.await(r.start, r.reads)
		called := time.Now()
		err = read(w, r.reads)
		record(latency, called)
		record(r.sinceDue, due)
		r.reads++
	}
	return n, err
}

// A gauge follows the size of a store's files and of its filters.
type gauge struct {
	peakDiskBytes    int64
	bitsSum, maxBits float64 // stored filter bits a key
	bitsSamples      int
}

// run looks at the files at every interval, and at the filters, which costs more, each second.
func (g *gauge) run(ctx context.Context, store engine.Store, dir string, interval time.Duration) error {
	for filtersAt := time.Now(); ; {
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
		last := ctx.Err() != nil
		disk, err := host.DiskBytes(dir)
		g.peakDiskBytes = max(g.peakDiskBytes, disk)
		if last || time.Since(filtersAt) >= time.Second {
			filtersAt, err = time.Now(), errors.Join(err, g.addFilters(store))
		}
		if last || err != nil {
			return err
		}
	}
}

func (g *gauge) addFilters(store engine.Store) error {
	bits, err := filterBits(store)
	if bits > 0 {
		g.bitsSum, g.maxBits, g.bitsSamples = g.bitsSum+bits, max(g.maxBits, bits), g.bitsSamples+1
	}
	return err
}

// filterBits returns the stored bits for each key in tables, or 0 if there is no such figure.
func filterBits(store engine.Store) (float64, error) {
	counts, err := store.Filters()
	if errors.Is(err, errors.ErrUnsupported) {
		return 0, nil
	}
	return 8 * float64(counts.Bytes) / float64(max(1, counts.Keys)), err
}

// background starts work, and returns the function that stops it and returns its error.
func background(work func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	return func() error {
		cancel()
		return <-done
	}
}
