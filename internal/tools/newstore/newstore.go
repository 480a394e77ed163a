// Package newstore makes a complete, closed store out of tables, all or nothing. Checkpoints,
// restores and repairs differ only in where the tables come from.
package newstore

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/catalog"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/upkeep"
)

const defaultTableBytes = 32 << 20

// Destination is where a store is to be made. Dir must be missing or empty.
type Destination struct {
	FS         vfs.FS
	Dir        string
	TableBytes int64 // 0 for the default
}

// Check returns the error that Build would if Dir is taken, for callers with much to do first.
func (d Destination) Check() error {
	_, err := newStage(d.FS, d.Dir)
	return err
}

// Policy returns the policy for tables that are written there.
func (d Destination) Policy(settings base.Settings) compaction.Policy {
	return compaction.Policy{Settings: settings, TableBytes: cmp.Or(d.TableBytes, defaultTableBytes)}
}

// Fill puts synced tables in dir, and returns them in compaction.Order. Those that the merger
// writes go there.
type Fill func(dir string, merger *upkeep.Merger) ([]*compaction.Table, error)

// Build makes a store from fill's tables. The summary's NextFile is the first number that
// fill does not use itself, and its Logs are ignored.
func (d Destination) Build(ctx context.Context, summary manifest.Summary, fill Fill) error {
	s, err := newStage(d.FS, d.Dir)
	if err != nil {
		return err
	}
	published := false
	defer func() {
		if !published {
			_ = s.discard() // The caller has the error that matters.
		}
	}()
	if err := s.create(); err != nil {
		return err
	}
	state := manifest.State{Summary: summary}
	files := catalog.New(plainLogs{d.FS}, s.path, state, files.NewSet(d.FS, s.path, nil), nil)
	// The logs' syncs overlap each other and the tables'.
	var errs [2]error
	state.Logs = make([]manifest.Log, len(errs))
	var logs sync.WaitGroup
	defer logs.Wait() // In case fill panics.
	for i := range state.Logs {
		logs.Go(func() { state.Logs[i], errs[i] = emptyLog(files) })
	}
	state.Tables, err = fill(s.path, &upkeep.Merger{Files: files, Yield: ctx.Err})
	logs.Wait()
	if err = cmp.Or(err, errors.Join(errs[:]...)); err != nil {
		return err
	}
	// Nobody looks in the stage, so the manifest's sync of the directory serves every file.
	state.NextFile = files.NextFile() + 1
	writer, err := manifest.Create(d.FS, s.path, files.NextFile(), state)
	if err != nil {
		return err
	}
	if err = errors.Join(writer.Close(), ctx.Err()); err == nil {
		err = s.publish()
	}
	published = err == nil
	return err
}

func emptyLog(files *catalog.Catalog) (manifest.Log, error) {
	log, err := files.CreateLog()
	if err != nil {
		return manifest.Log{}, err
	}
	return log.Name, log.Close()
}

// Load makes a store of the values in sources, newest first, and returns how many there are.
func (d Destination) Load(ctx context.Context, settings base.Settings, sources ...merge.Source) (keys int64, err error) {
	summary := manifest.Summary{Settings: settings, Flushed: 1, NextFile: 1}
	err = d.Build(ctx, summary, func(_ string, merger *upkeep.Merger) ([]*compaction.Table, error) {
		run, err := merger.Load(d.Policy(settings), summary.Flushed, sources...)
		for _, t := range run {
			keys += t.Props.Keys
		}
		return run, err
	})
	return keys, err
}

// plainLogs makes logs that reserve no space, since nothing will be added to them.
type plainLogs struct{ vfs.FS }

func (p plainLogs) CreateLog(path string) (vfs.Log, error) {
	file, err := p.Create(path)
	return plainLog{file}, err
}

type plainLog struct{ vfs.File }

func (l plainLog) Append(p []byte) error {
	_, err := l.Write(p)
	return err
}
