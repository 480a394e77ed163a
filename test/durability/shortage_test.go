package durability

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/siftkv/sift"
)

// shortage is trouble that passes. Meanwhile, calls may fail with its cause.
type shortage struct {
	begin, end func(disk)
	cause      error
}

func spareDescriptors(n int, mappings bool) shortage {
	return shortage{
		func(d disk) { d.RefuseMappings(!mappings); d.SetDescriptorLimit(d.OpenDescriptors() + n) },
		func(d disk) { d.RefuseMappings(false); d.SetDescriptorLimit(-1) },
		syscall.EMFILE,
	}
}

func modeOfDirectory(mode fs.FileMode) shortage {
	// There may be no directory yet.
	return shortage{func(d disk) { _ = d.Chmod(d.dir, mode) }, func(d disk) { _ = d.Chmod(d.dir, 0o755) }, fs.ErrPermission}
}

// endure takes a few steps in a shortage, and wants the store healthy after it with no reopening.
func endure(d disk, at moment, s shortage) (images int) {
	r := brief.disturbedAt(d, at, func() { s.begin(d) })
	defer r.abandon()
	check := func(err error) {
		if err != nil && (!errors.Is(err, s.cause) || errors.Is(err, sift.ErrFailed)) {
			d.t.Fatalf("in trouble that began %v: %v", at, err)
		}
	}
	struck, err := r.playUntilStruck()
	if check(err); !struck {
		return 0
	}
	if r.playOn(4, check); r.db == nil {
		check(r.do((*run).open))
	}
	s.end(d)
	if r.db == nil {
		must(d.t, r.do((*run).open))
	}
	for waited := 0; r.db.Err() != nil && waited < 60; waited++ {
		time.Sleep(time.Second)
	}
	_, err = wrongAnswer(r.db, r.current(), r.keys, nil)
	if err = errors.Join(err, r.db.Err(), r.do((*run).write), r.do((*run).compact), r.do((*run).write)); err != nil {
		d.t.Fatalf("after trouble that began %v: %v", at, err)
	}
	return r.crashPoint(fmt.Sprint("after trouble that began ", at)).check(randomSurvival(at.n))
}

func TestPassingTroublePassesWithoutAReopen(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]shortage{
		"no descriptor":                  spareDescriptors(0, true),
		"one descriptor":                 spareDescriptors(1, true),
		"two descriptors and no mapping": spareDescriptors(2, false),
		"no mapping":                     {begin: func(d disk) { d.RefuseMappings(true) }, end: func(d disk) { d.RefuseMappings(false) }},
		"a closed directory":             modeOfDirectory(0),
		"a read-only directory":          modeOfDirectory(0o555),
	} {
		inBubble(t, name, func(t *testing.T) {
			moments, images := brief.moments(t), 0
			for _, at := range moments {
				images += endure(newDisk(t), at, s)
			}
			t.Logf("%d cases, %d images", len(moments), images)
		})
	}
}

// Files are numbered by the clock.
func TestStepOfTheClockLosesNothing(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	steps := []time.Duration{5 * time.Second, -5 * time.Second, 3 * day, -3 * day, -50 * 365 * day, 290 * 365 * day}
	inBubble(t, "and back", func(t *testing.T) {
		cases, images := 0, 0
		for i, at := range brief.moments(t) {
			for j, step := range steps {
				if at.inStep && j != (i+int(*seedFlag))%len(steps) {
					continue
				}
				var skew atomic.Int64
				d := newDisk(t)
				d.skew = func() time.Duration { return time.Duration(skew.Load()) }
				images += endure(d, at, shortage{begin: func(disk) { skew.Store(int64(step)) }, end: func(disk) { skew.Store(0) }})
				cases++
			}
		}
		t.Logf("%d cases, %d images", cases, images)
	})
}

// The second Open comes between any two of the first writer's operations.
func TestSecondWriterEndsTheFirstOnADiskThatIgnoresLocks(t *testing.T) {
	t.Parallel()
	inBubble(t, "at every moment", func(t *testing.T) {
		moments, images := brief.moments(t), 0
		for _, at := range moments {
			images += overtake(newDisk(t), at)
		}
		t.Logf("%d cases, %d images", len(moments), images)
	})
}

func overtake(d disk, at moment) (images int) {
	d.IgnoreLocks(true)
	var first *disturbed
	second := &run{disk: d, generator: newGenerator(7, 40, 6, 100), options: tiny}
	second.dir = strings.TrimPrefix(d.dir, "/")
	var err error
	first = brief.disturbedAt(d, at, func() {
		first.update(func() { second.bounds = first.bounds })
		err = second.open()
	})
	defer first.abandon()
	defer second.abandon()
	if struck, _ := first.playUntilStruck(); !struck {
		return 0
	}
	if err != nil {
		d.t.Fatalf("a second Open %v: %v", at, err)
	}
	// A first writer that had yet to take the lock is itself the second.
	if first.db != nil && first.write() == nil {
		if second.write() == nil {
			d.t.Fatalf("both writers take writes after a second Open %v", at)
		}
		first, second = &disturbed{run: second}, first.run
	} else if err := first.afterPowerCut().check(second.current()); err != nil {
		d.t.Fatalf("a second Open %v missed a write that the first writer acknowledged: %v", at, err)
	}
	first.playOn(4, func(error) {})
	err = second.do((*run).write)
	first.abandon()
	if err = errors.Join(err, second.do((*run).compact), second.do((*run).write)); err != nil {
		d.t.Fatalf("the writer that took over %v: %v", at, err)
	}
	return second.crashPoint(fmt.Sprint("after a second Open ", at)).check(randomSurvival(at.n))
}
