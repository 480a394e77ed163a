package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
	"github.com/siftkv/sift/internal/base"
)

func (s *session) watch(c *call) error {
	keys, err := c.keyRange()
	if err != nil {
		return err
	}
	db, err := s.store.existing()
	if err != nil {
		return err
	}
	after, err := startOfWatch(c, db)
	if err == nil {
		err = s.settle()
	}
	if err != nil {
		return err
	}
	var batches int64
	for change, err := range db.Changes(c.ctx, after) {
		switch {
		case c.ctx.Err() != nil:
			return nil // It is how a watch is meant to end.
		case errors.Is(err, sift.ErrInvalid) && db.Stats().Options.HistoryBytes < 0:
			return errors.New("the store keeps no history; config --history SIZE turns it on")
		case err != nil:
			return err
		}
		ops := opsIn(change.Batch, base.Range(keys))
		if len(ops) == 0 {
			continue
		}
		describe := describeChange
		if s.json {
			describe = changeAsJSON
		}
		if err := errors.Join(s.write(describe(change, ops)), s.settle()); err != nil {
			return err
		}
		if batches++; batches == c.limit {
			break
		}
	}
	return nil
}

func startOfWatch(c *call, db *sift.DB) (sift.Position, error) {
	if c.after != nil {
		return *c.after, nil
	}
	snapshot, err := db.NewSnapshot()
	if err != nil {
		return sift.Position{}, err
	}
	return snapshot.Position(), snapshot.Close()
}

func parsePosition(text string) (*sift.Position, error) {
	p := new(sift.Position)
	if p.UnmarshalText([]byte(text)) != nil {
		return nil, errors.New("want a position that watch has printed, or 0 for the store's start")
	}
	return p, nil
}

// opsIn returns the writes that touch keys.
func opsIn(batch *sift.Batch, keys base.Range) (ops []sift.Op) {
	for op := range batch.All() {
		if keys.Contains(op.Key) || op.Kind == sift.OpDeleteRange && !keys.Intersect(base.Range{Start: op.Key, End: op.End}).Empty() {
			ops = append(ops, op)
		}
	}
	return ops
}

var opNames = map[sift.OpKind]string{sift.OpPut: "put", sift.OpDelete: "del", sift.OpDeleteRange: "delrange"}

func describeChange(change sift.Change, ops []sift.Op) (text []byte) {
	for _, op := range ops {
		text = fmt.Appendf(text, "%v\t%s\t%s\t", change.Position, change.Time.UTC().Format("2006-01-02T15:04:05.000Z"), opNames[op.Kind])
		switch text = words.AppendQuote(text, op.Key); {
		case op.Kind == sift.OpPut:
			text = words.AppendQuote(append(text, '\t'), op.Value)
		case op.End != nil:
			text = words.AppendQuote(append(text, '\t'), op.End)
		}
		if !op.Expires.IsZero() {
			text = op.Expires.UTC().AppendFormat(append(text, "\tuntil "...), time.RFC3339)
		}
		text = append(text, '\n')
	}
	return text
}

func changeAsJSON(change sift.Change, ops []sift.Op) []byte {
	text := fmt.Appendf(nil, `{"position":"%v","time":"%s","ops":[`, change.Position, change.Time.UTC().Format(time.RFC3339Nano))
	for i, op := range ops {
		if i > 0 {
			text = append(text, ',')
		}
		switch text = jsonl.AppendField(fmt.Appendf(text, `{"op":"%s",`, opNames[op.Kind]), "key", op.Key); {
		case op.Kind == sift.OpPut:
			text = jsonl.AppendField(append(text, ','), "value", op.Value)
		case op.End != nil:
			text = jsonl.AppendField(append(text, ','), "end", op.End)
		}
		if !op.Expires.IsZero() {
			text = fmt.Appendf(text, `,"expires":"%s"`, op.Expires.UTC().Format(time.RFC3339Nano))
		}
		text = append(text, '}')
	}
	return append(text, "]}\n"...)
}
