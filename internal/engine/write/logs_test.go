package write

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// logRig is logs in the root of a simulated disk, with a variable for a manifest.
type logRig struct {
	*Logs
	t     *testing.T
	disk  *faultfs.FS
	state manifest.State
	last  base.Commit
}

func (r *logRig) must(errs ...error) {
	r.t.Helper()
	if err := errors.Join(errs...); err != nil {
		r.t.Fatal(err)
	}
}

func newLogRig(t *testing.T) *logRig {
	r := &logRig{t: t, disk: faultfs.New()}
	r.reopen()
	r.must(r.RetireAll(r.install))
	return r
}

// reopen carries on as the next process would after a kill.
func (r *logRig) reopen() {
	r.disk = r.disk.Kill()
	dir, contents := r.read(r.disk)
	r.Logs = NewLogs(files.NewDirectory(dir, nil, base.NewClock(nil), r.state.NextFile, vfs.Access{}), r.state.Logs, contents)
}

func (r *logRig) read(disk *faultfs.FS) (vfs.Dir, files.Logs) {
	r.t.Helper()
	dir, err := disk.OpenDir("/")
	r.must(err)
	contents, err := files.ReadLogs(dir, nil, r.state, nil)
	r.must(err)
	return dir, contents
}

func (r *logRig) install(logs []manifest.Log) error {
	r.state.Logs, r.state.NextFile = logs, r.dir.NextFile()
	return r.dir.Sync()
}

func (r *logRig) write() error {
	_, _, err := r.Add(wal.Record{Number: r.last + 1, Payload: fmt.Append(nil, r.last+1)}, false)
	if err = errors.Join(err, r.Flush()); err == nil {
		r.last++
	}
	return err
}

// want checks which records outlast a power cut, and how many logs the disk has after a sweep.
func (r *logRig) want(durable base.Commit, logs int) {
	r.t.Helper()
	_, contents := r.read(r.disk.PowerCut(faultfs.Survival{}))
	end, err := wal.Replay(contents, r.state.Flushed, func(wal.Record) bool { return true })
	r.must(err, r.dir.Sweep())
	if n := len(r.disk.Files()); end.Last != durable || n != logs || len(r.state.Logs) != logs {
		r.t.Fatalf("%d records are durable, in %d files of which %d are named; want %d in %d", end.Last, n, len(r.state.Logs), durable, logs)
	}
}

func TestAdvanceCostsNoIOAndTheNextSyncCoversBothLogs(t *testing.T) {
	r := newLogRig(t)
	r.must(r.write())
	r.disk.Inject(func(op faultfs.Op) faultfs.Fault { t.Error(op); return faultfs.Fault{} })
	r.Advance()
	r.disk.Inject(nil)
	r.must(r.write())
	r.want(0, 2)
	r.must(r.Sync())
	r.want(2, 2)
}

func TestRetiredLogIsRemovedAndNeedsNoSync(t *testing.T) {
	r := newLogRig(t)
	r.must(r.write())
	r.Advance()
	r.state.Flushed = 1
	r.must(r.write(), r.Retire(r.install))
	r.want(1, 2)
	r.must(r.Sync())
	r.want(2, 2)
}

func TestFailedRetireLeavesTheLogsAsTheyWere(t *testing.T) {
	r := newLogRig(t)
	r.must(r.write())
	if err := r.RetireAll(func([]manifest.Log) error { return faultfs.ErrInjected }); !errors.Is(err, faultfs.ErrInjected) {
		t.Fatal(err)
	}
	r.must(r.write(), r.Sync())
	r.want(2, 2)
}

func TestRetireAllKeepsTheSpareUnlessItIsGone(t *testing.T) {
	for _, gone := range []bool{false, true} {
		r := newLogRig(t)
		spare := r.state.Logs[1]
		if gone {
			r.must(r.disk.RemoveAll(base.LogFile.Name(spare.File)))
		}
		if err := r.Check(); errors.Is(err, vfs.ErrGone) != gone {
			t.Errorf("with the spare gone=%v, Check gives %v", gone, err)
		}
		r.must(r.RetireAll(r.install), r.write(), r.Sync())
		if r.want(1, 2); (r.state.Logs[0] != spare) != gone {
			t.Errorf("with the spare gone=%v, %v became %v", gone, spare, r.state.Logs)
		}
	}
}

func TestSyncFailsIntoALogThatIsGone(t *testing.T) {
	r := newLogRig(t)
	r.must(r.write(), r.disk.ReplaceByCopy(base.LogFile.Name(r.state.Logs[0].File)))
	if err := r.Sync(); !errors.Is(err, vfs.ErrGone) {
		t.Error(err)
	}
}

// The failed sync leaves the record readable, and no later sync would write it.
func TestExtendMakesOldRecordsDurableAndDropsEmptyLogs(t *testing.T) {
	r := newLogRig(t)
	r.disk.Inject(faultfs.On("*", faultfs.Sync).Fail(faultfs.Fault{Err: faultfs.ErrInjected, Effect: faultfs.PartEffect}))
	if r.must(r.write()); r.Sync() == nil {
		t.Fatal("the sync did not fail")
	}
	for range 3 {
		if r.reopen(); r.Writable() {
			t.Fatal("an earlier writer's log can be added to")
		}
		r.must(r.Extend(r.install))
		r.want(1, 3)
	}
	r.must(r.write(), r.Sync())
	r.want(2, 3)
}

func TestRecordThatFindsNoRoomIsTakenBackDurably(t *testing.T) {
	r := newLogRig(t)
	r.must(r.write())
	r.disk.Inject(faultfs.On("*", faultfs.Write).Nth(0).Fail(faultfs.Fault{Err: syscall.ENOSPC, Effect: faultfs.FullEffect}))
	if err := r.write(); !errors.Is(err, wal.ErrNoRoom) {
		t.Fatal(err)
	}
	r.want(1, 2)
	r.must(r.write(), r.Sync())
	r.want(2, 2)
}
