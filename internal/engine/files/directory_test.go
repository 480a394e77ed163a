package files

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

func TestNumbersRiseWhateverTheClockDoes(t *testing.T) {
	var skew time.Duration
	d := NewDirectory(list(t, faultfs.New()).Dir, nil, base.NewClock(func() time.Duration { return skew }), 1, vfs.Access{})
	last := base.FileNum(time.Now().Add(-time.Minute).UnixMicro())
	for _, skew = range []time.Duration{0, 0, time.Hour, -time.Hour, 0, -200 * 365 * 24 * time.Hour} {
		file, err := d.New(base.LogFile)
		if must(t, err); file.Num <= last || d.NextFile() <= file.Num {
			t.Fatalf("%d follows %d, and %d is next", file.Num, last, d.NextFile())
		}
		last = file.Num
	}
}

func TestRefusedRemovalWaitsForTheNextSweepUnlessFrozen(t *testing.T) {
	s := newStore(t)
	s.disk.Inject(faultfs.On("*", faultfs.Remove).Nth(0).Fail(injected))
	must(t, s.replaceTables())
	wantError(t, s.dir.Sweep(), faultfs.ErrInjected)
	if must(t, s.dir.Sweep()); s.count(base.TableFile) != 1 {
		t.Error("the removal was not tried again")
	}
	if must(t, s.replaceTables(), s.Close(), s.dir.Sweep()); s.count(base.TableFile) != 2 {
		t.Error("a closed catalog removed a table")
	}
}

func TestNewFilesFollowTheManifestsModeButStayUsable(t *testing.T) {
	for mode, want := range map[fs.FileMode]fs.FileMode{0o660: 0o660, 0o440: 0o640, 0: 0o600} {
		s := newStore(t)
		must(t, s.disk.Chmod(s.newest(base.ManifestFile), mode), s.replaceTables(), s.replaceTables())
		if got := s.access(s.newest(base.TableFile)).Mode; got != want {
			t.Errorf("after a manifest of mode %04o, a table has %04o", mode, got)
		}
	}
}

func TestReserveKeepsWhatItHasWhenItCannotGrow(t *testing.T) {
	s := newStore(t)
	s.disk.SetCapacity(s.disk.UsedBytes() + 1000)
	r := OpenReserve(s.dir)
	must(t, r.Resize(600))
	wantError(t, r.Resize(2000), syscall.ENOSPC)
	if r.Bytes() != 600 || r.FreeBytes() != 400 || OpenReserve(s.dir).Bytes() != 600 {
		t.Errorf("%d bytes are reserved and %d free", r.Bytes(), r.FreeBytes())
	}
}

func TestListingTellsAStoreFromNoneAndFromALostOne(t *testing.T) {
	for _, c := range []struct {
		names        []string
		create, read error
	}{
		{nil, nil, fs.ErrNotExist},
		{[]string{"lost+found", ".keep", "sift.lock", "sift.reserve"}, nil, fs.ErrNotExist},
		{[]string{"sift-000000.partial", "sift-000001.log", "sift-000002.sst"}, nil, fs.ErrNotExist},
		{[]string{"notes.txt"}, base.ErrInvalid, base.ErrInvalid},
		{[]string{"sift-1.log"}, base.ErrInvalid, base.ErrInvalid},
		{[]string{"sift-000001.log", "sift-000003.partial"}, nil, base.ErrCorrupt},
		{[]string{"sift-000000.partial", "sift-000003.manifest"}, nil, base.ErrCorrupt},
	} {
		disk := faultfs.New()
		for _, name := range c.names {
			must(t, disk.Overwrite(name, nil))
		}
		l := list(t, disk)
		if _, err := l.State(nil); !errors.Is(err, c.read) || !errors.Is(l.CheckOpenable(true), c.create) {
			t.Errorf("%q: reading gives %v, and opening %v", c.names, err, l.CheckOpenable(true))
		}
	}
}

func TestUntilStableEndsAtSuccessOrAtTheSameFailure(t *testing.T) {
	gone := func(n int) error { return fmt.Errorf("%d: %w", n, fs.ErrNotExist) }
	for _, results := range [][]error{{nil}, {gone(1), gone(2), nil}, {gone(1), gone(2), gone(2)}, {faultfs.ErrInjected}} {
		calls := 0
		err := UntilStable(list(t, faultfs.New()).Dir, func(*Listing) error { calls++; return results[calls-1] })
		if calls != len(results) || !errors.Is(err, results[calls-1]) {
			t.Errorf("%v: %v after %d calls", results, err, calls)
		}
	}
}
