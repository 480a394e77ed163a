package workload

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/bench/internal/engine"
)

const (
	feedRate     = 200_000
	followerRate = 20_000
	refreshEvery = 10 * time.Millisecond
	timeBytes    = 8
	// followerGrace is how long a follower waits for puts that should have come.
	followerGrace = time.Minute
)

// A followed load puts each key once at a steady rate, with the time ahead of its value.
type followed struct {
	schedule schedule
	puts     int
}

func (s *session) followed(rate int) followed {
	rate = cmp.Or(s.Pace.Rate, rate)
	return followed{schedule{rate: rate}, max(1, min(s.data.Keys, int(cmp.Or(s.Time, 3*time.Second).Seconds()*float64(rate))))}
}

func (f followed) write(s *session) (timing, error) {
	return timed(func() (timing, error) {
		return f.schedule.run(s.worker(), f.puts, math.MaxInt64, func(w *Worker, i int) error {
			id := w.loadedID(i)
			w.value = w.data.AppendValue(binary.LittleEndian.AppendUint64(w.value[:0], uint64(time.Now().UnixNano())), id, 0)
			return w.client.Put(w.keys.Key(id), w.value)
		})
	})
}

// A follower measures how long after each put was called it sees that put.
type follower struct {
	followed
	db  *sift.DB
	w   *Worker
	lag *hdrhistogram.Histogram
}

func (s *session) follower(load followed) *follower {
	return &follower{load, s.siftDB(), s.worker(), newHistogram()}
}

func (s *session) siftDB() *sift.DB { return s.store.(*engine.SiftStore).DB }

// putTime checks the value of the i-th put, and returns when it was made.
func (f *follower) putTime(i int, value []byte) (time.Time, error) {
	if len(value) < timeBytes || !f.w.data.IsValue(value[timeBytes:], f.w.loadedID(i), 0) {
		return time.Time{}, fmt.Errorf("%w: put %d has the value %.40q", ErrWrongAnswer, i, value)
	}
	return time.Unix(0, int64(binary.LittleEndian.Uint64(value))), nil
}

func (f *follower) see(i int, value []byte) error {
	at, err := f.putTime(i, value)
	record(f.lag, at)
	return err
}

func (f *follower) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, f.schedule.due(f.puts)+followerGrace)
}

// readChanges checks that the feed has every put, in order.
func (f *follower) readChanges(ctx context.Context) error {
	ctx, cancel := f.withDeadline(ctx)
	defer cancel()
	i := 0
	for change, err := range f.db.Changes(ctx, sift.Position{}) {
		if err != nil {
			return err
		}
		for op := range change.Batch.All() {
			if op.Kind != sift.OpPut || !bytes.Equal(op.Key, f.w.keys.Key(f.w.loadedID(i))) {
				return fmt.Errorf("%w: change %d is to key %q", ErrWrongAnswer, i, op.Key)
			}
			if err := f.see(i, op.Value); err != nil {
				return err
			}
			i++
		}
		if i >= f.puts {
			return nil
		}
	}
	return fmt.Errorf("%w: the feed ended after %d of %d puts", ErrWrongAnswer, i, f.puts)
}

// refresh looks for the last put of each tick. Getting them all would cost more than following.
func (f *follower) refresh(ctx context.Context) error {
	ctx, cancel := f.withDeadline(ctx)
	defer cancel()
	stride := max(1, f.schedule.rate/int(time.Second/tick))
	for i := (f.puts - 1) % stride; i < f.puts; {
		value, found, err := f.w.fetch(f.w.loadedID(i))
		if found {
			err = f.see(i, value)
			i += stride
		} else if err == nil {
			time.Sleep(refreshEvery)
			err = cmp.Or(ctx.Err(), f.db.Refresh())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) readBack() (err error) {
	err = f.db.Refresh()
	for i := 0; i < f.puts && err == nil; i++ {
		var value []byte
		if value, _, err = f.w.fetch(f.w.loadedID(i)); err == nil {
			_, err = f.putTime(i, value)
		}
	}
	return err
}

func siftOnly(run runner) runner {
	return func(s *session, name string) error {
		if s.Engine != engine.Sift {
			return errors.ErrUnsupported
		}
		return run(s, name)
	}
}

// feed compares a writer that has history and a reader of it with one that has neither.
func feed(s *session, name string) error {
	load, c := s.followed(feedRate), s.defaults()
	if err := s.openEmpty(c); err != nil {
		return err
	}
	alone, err := load.write(s)
	if err != nil {
		return err
	}
	c.History = true
	if err := s.openEmpty(c); err != nil {
		return err
	}
	f, done := s.follower(load), make(chan error, 1)
	go func() { done <- f.readChanges(context.Background()) }()
	t, err := load.write(s)
	if err != nil {
		return err
	}
	if err := <-done; err != nil {
		return err
	}
	s.report(name+"/puts", t.rate(1))
	s.report(name+"/lag", tailSample(f.lag))
	s.report(name+"/writer", Sample{Value: t.latency.Mean() / alone.latency.Mean()})
	return nil
}

// withFollower writes while another process follows, in the given role.
func withFollower(r role) runner {
	return func(s *session, name string) error {
		c, job := s.defaults(), s.Job
		c.History, job.Role = r == readingChanges, r
		if err := s.openEmpty(c); err != nil {
			return err
		}
		other, err := startReady(job)
		if err != nil {
			return err
		}
		t, err := s.followed(followerRate).write(s)
		if err != nil {
			other.kill()
			return err
		}
		return other.drain(func(sample Sample) {
			if sample.Row == "cpu" {
				sample.Value /= t.cpu().Seconds()
			}
			s.report(name+"/"+sample.Row, sample)
		})
	}
}

// follow is the work of the other process.
func follow(s *session) error {
	c := s.defaults()
	c.ReadOnly = true
	if err := s.open(c); err != nil {
		return err
	}
	f := s.follower(s.followed(followerRate))
	keepUp := f.refresh
	if s.Role == readingChanges {
		keepUp = f.readChanges
	}
	t, err := timed(func() (timing, error) {
		s.emit(Sample{})
		return timing{}, keepUp(context.Background())
	})
	if err != nil {
		return err
	}
	s.report("lag", tailSample(f.lag))
	s.report("cpu", Sample{Value: t.cpu().Seconds()})
	return errors.Join(f.readBack(), s.close())
}
