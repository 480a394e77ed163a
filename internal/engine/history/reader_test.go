package history

import (
	"errors"
	"slices"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// logs is a directory of logs, and the state that names them.
type logs struct {
	t       *testing.T
	dir     vfs.Dir
	state   manifest.State
	writers []*wal.Writer
}

// newLogs makes a live log for each list of commits.
func newLogs(t *testing.T, commits ...[]base.Commit) *logs {
	disk := faultfs.New()
	must(t, disk.Mkdir("/db", 0o700))
	dir, err := disk.OpenDir("/db")
	must(t, err)
	l := &logs{t: t, dir: dir}
	l.state.Fork(0)
	for i, held := range commits {
		number := base.FileNum(i + 1)
		file, err := dir.Create(base.LogFile.Name(number), vfs.Access{Mode: 0o600})
		must(t, err)
		l.writers = append(l.writers, wal.NewWriter(file, base.LogFile, nil))
		l.state.Logs = append(l.state.Logs, manifest.Log{File: number, Identity: l.writers[i].Identity})
		l.append(i, held...)
	}
	return l
}

// append writes commits whose last byte is the log's index.
func (l *logs) append(log int, commits ...base.Commit) {
	for _, commit := range commits {
		var b batch.Batch
		must(l.t, b.Delete([]byte{byte(log)}))
		must(l.t, l.writers[log].Add(wal.Record{Number: commit, Payload: b.Data}))
	}
	must(l.t, l.writers[log].Sync())
}

// keep moves the oldest live log into the history.
func (l *logs) keep(first, last base.Commit) {
	l.state.History = append(l.state.History, manifest.KeptLog{Log: l.state.Logs[0], First: first})
	l.state.Logs, l.state.Flushed = l.state.Logs[1:], last
}

func (l *logs) after(commit base.Commit) *Reader {
	r := &Reader{Dir: l.dir, At: l.state.At(commit)}
	l.t.Cleanup(r.Close)
	return r
}

func (l *logs) wantRead(r *Reader, through base.Commit, wantErr error, want ...base.Commit) {
	l.t.Helper()
	var got []base.Commit
	err := r.Read(Fixed(l.state), through, func(record wal.Record) bool {
		got = append(got, record.Number)
		return true
	})
	if !errors.Is(err, wantErr) || !slices.Equal(got, want) {
		l.t.Errorf("read %v, %v; want %v, %v", got, err, want, wantErr)
	}
}

func TestReadCrossesKeptAndLiveLogsFromAnyPosition(t *testing.T) {
	l := newLogs(t, []base.Commit{1, 2}, []base.Commit{3}, []base.Commit{4, 5}, []base.Commit{6}, nil)
	l.keep(1, 2)
	l.keep(3, 3)
	all := []base.Commit{1, 2, 3, 4, 5, 6}
	for after := range base.Commit(len(all) + 1) {
		r := l.after(after)
		must(t, r.Start(l.state))
		l.wantRead(r, 0, nil, all[after:]...)
	}
}

func TestReadGoesOnWhereItStopped(t *testing.T) {
	l := newLogs(t, []base.Commit{1, 2, 3}, nil)
	r := l.after(0)
	l.wantRead(r, 2, nil, 1, 2)
	l.wantRead(r, 0, nil, 3)
	l.wantRead(r, 0, nil)
	r.Close()
	l.append(0, 4)
	l.append(1, 5)
	l.wantRead(r, 0, nil, 4, 5)
}

func TestTheLaterLogDecidesACommitThatTwoHave(t *testing.T) {
	l := newLogs(t, []base.Commit{1, 2}, []base.Commit{2}, nil)
	var from []byte
	must(t, l.after(1).Read(Fixed(l.state), 0, func(record wal.Record) bool {
		from = append(from, record.Payload[len(record.Payload)-1])
		return true
	}))
	if !slices.Equal(from, []byte{1}) {
		t.Errorf("commit 2 came from logs %v, want only the second", from)
	}
}

func TestStartRefusesAPositionThatTheLogsCannotFollow(t *testing.T) {
	l := newLogs(t, []base.Commit{3}, []base.Commit{4}, nil)
	l.keep(3, 3)
	for name, at := range map[string]base.Position{
		"too old":         l.state.At(1),
		"ahead":           l.state.At(5),
		"another store's": {Lineage: l.state.Lineage + 1, Commit: 3},
	} {
		r := l.after(0)
		r.At = at
		if err := r.Start(l.state); !errors.Is(err, ErrGone) {
			t.Errorf("a position that is %s gave %v", name, err)
		}
	}
}

func TestAMissingCommitIsDamageOnlyIfItWasMade(t *testing.T) {
	l := newLogs(t, []base.Commit{1}, nil, nil)
	l.wantRead(l.after(0), 0, nil, 1)
	l.wantRead(l.after(0), 2, base.ErrCorrupt, 1)
	l.keep(1, 2)
	l.wantRead(l.after(0), 0, base.ErrCorrupt, 1)
}

func TestARecordThatIsNoBatchIsDamage(t *testing.T) {
	l := newLogs(t, []base.Commit{1}, nil)
	must(t, l.writers[0].Add(wal.Record{Number: 2, Payload: []byte{0xff}}), l.writers[0].Sync())
	l.wantRead(l.after(0), 0, base.ErrCorrupt, 1)
}
