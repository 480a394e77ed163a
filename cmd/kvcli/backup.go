package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
)

var backupCommands = []*command{{
	name: "backup", params: []string{"REPO"}, flags: []string{"follow"}, run: (*session).backup,
	summary: "back up to a directory, sending only what it lacks",
	detail:  "It works beside a running service. With --follow it then sends each change within a second, until Ctrl-C.",
	example: "backup /mnt/backups/data",
}, {
	name: "backups", params: []string{"REPO"}, flags: []string{"verify"}, run: (*session).backups, needsNoStore: true,
	summary: "list the backups in a directory",
	example: "backups /mnt/backups/data --verify",
}, {
	name: "restore", params: []string{"REPO"}, flags: []string{"at"}, run: (*session).restore,
	summary: "make the store from a backup, as of any moment",
	detail:  "The store's directory must be missing or empty. Without --at, it gets the latest state.",
	example: "restore /mnt/backups/data --at 15m",
}, {
	name: "prune", params: []string{"REPO"}, flags: []string{"before"}, run: (*session).prune, needsNoStore: true,
	summary: "delete old backups",
	detail:  "The time that --before gives and all later ones stay restorable. So the latest state always does.",
	example: "prune /mnt/backups/data --before 30d",
}}

// A repoError is about the backups, and says nothing of the store.
type repoError struct{ error }

func (e repoError) Unwrap() error { return e.error }

// metered shows the bytes that go to or from a storage.
type metered struct {
	backup.Storage
	progress *progress
}

func (m metered) Put(ctx context.Context, name string, r io.Reader) error {
	return m.Storage.Put(ctx, name, io.TeeReader(r, m.progress))
}

func (m metered) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	r, err := m.Storage.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(r, m.progress), r}, nil
}

// withRepo shows the progress of work on the repo that c names.
func (s *session) withRepo(c *call, label string, work func(backup.Repo) error) error {
	if scheme := urlScheme.FindString(c.args[0]); scheme != "" {
		return usagef("REPO is a directory; for %s use sift-backup, which is in adapters/blob", scheme)
	}
	p := s.startProgress(label, 0, size)
	defer p.stop()
	return work(backup.Repo{Storage: metered{backup.Dir(c.args[0]), p}, Key: s.store.options.Key})
}

var urlScheme = regexp.MustCompile(`^[a-z0-9]{2,}://`)

type pointResult struct {
	Time     time.Time     `json:"time"`
	Position sift.Position `json:"position"`
	Bytes    int64         `json:"bytes"`
	NewBytes int64         `json:"new_bytes"`
}

// exactly prints a time in full, so that --at takes it for the same moment.
func exactly(t time.Time) string { return t.Format("2006-01-02T15:04:05.000000000Z07:00") }

func (s *session) backup(c *call) error {
	db, err := s.store.existing()
	if err != nil {
		return err
	}
	if repo, err := os.Stat(c.args[0]); err == nil {
		if own, err := os.Stat(s.store.dir); err == nil && os.SameFile(repo, own) {
			return usagef("REPO is the store's own directory")
		}
	}
	if c.follow {
		return s.follow(c)
	}
	var p backup.Point
	err = s.withRepo(c, "backing up", func(r backup.Repo) (err error) {
		p, err = r.Save(c.ctx, db)
		return err
	})
	if err != nil {
		return err
	}
	return report(s, pointResult(p), func() { s.printf("saved %s: %s, of which %s new\n", exactly(p.Time), size(p.Bytes), size(p.NewBytes)) })
}

// logLines ends the display of progress at the first line.
type logLines struct{ s *session }

func (l logLines) Write(p []byte) (int, error) {
	l.s.progress.stop()
	return os.Stderr.Write(p)
}

// follow has a DB of its own, whose log tells how the backup is doing. An interrupt is its normal end.
func (s *session) follow(c *call) error {
	if err := s.settle(); err != nil {
		return err
	}
	if !s.store.writable {
		_ = s.store.close() // It was only read, and would keep old files from being freed.
	}
	options := s.store.options
	options.ReadOnly, options.NoCache, options.Logger = true, true, slog.New(slog.NewTextHandler(logLines{s}, nil))
	if s.json {
		options.Logger = slog.New(slog.NewJSONHandler(logLines{s}, nil))
	}
	db, err := sift.Open(s.store.dir, options)
	if err != nil {
		return err
	}
	defer db.Close()
	if err = s.withRepo(c, "backing up", func(r backup.Repo) error { return r.Follow(c.ctx, db) }); errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// points fails if there are none, so that a mistyped path does not pass for a sound repo.
func points(c *call, r backup.Repo) ([]backup.Point, error) {
	found, err := r.Points(c.ctx)
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("no backups in %s", c.args[0])
	}
	return found, err
}

func (s *session) backups(c *call) error {
	var found []backup.Point
	failure := s.withRepo(c, "reading", func(r backup.Repo) (err error) {
		if found, err = points(c, r); err == nil && c.verify {
			err = r.Verify(c.ctx)
		}
		return err
	})
	t := s.newTable()
	for i, p := range found {
		err := report(s, pointResult(p), func() {
			if i == 0 {
				t.row("time", "size", "new", "position")
			}
			t.row(exactly(p.Time), size(p.Bytes), size(p.NewBytes), p.Position.String())
		})
		if err != nil {
			return err
		}
	}
	if t.end(); failure != nil {
		return repoError{failure}
	}
	if c.verify && !s.json {
		s.printf("no damage\n")
	}
	return nil
}

func (s *session) restore(c *call) error {
	if s.store.readOnly {
		return fmt.Errorf("%w: kvcli was started with --read-only", sift.ErrReadOnly)
	}
	if s.store.missing { // Later commands must not see the empty store that stood for it.
		_ = s.store.close()
	}
	if err := s.withRepo(c, "restoring", func(r backup.Repo) error { return r.Restore(c.ctx, s.store.dir, c.at) }); err != nil {
		return repoError{err}
	}
	db, err := s.store.existing()
	if err != nil {
		return err
	}
	return s.summarize("restored", db, 0)
}

func (s *session) prune(c *call) error {
	if !c.has("before") {
		return usagef("say what to keep, as in: prune REPO --before 30d")
	}
	var left []backup.Point
	err := s.withRepo(c, "pruning", func(r backup.Repo) (err error) {
		if err = r.Prune(c.ctx, c.before); err == nil {
			left, err = points(c, r)
		}
		return err
	})
	if err != nil {
		return repoError{err}
	}
	from, to := left[0].Time, left[len(left)-1].Time
	return report(s, map[string]time.Time{"from": from, "to": to}, func() { s.printf("the repo covers %s to %s\n", exactly(from), exactly(to)) })
}
