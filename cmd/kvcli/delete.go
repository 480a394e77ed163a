package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/lines"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

func (s *session) del(c *call) error {
	keys, err := s.keysToDelete(c)
	if err != nil {
		return err
	}
	slices.SortFunc(keys, bytes.Compare)
	keys = slices.CompactFunc(keys, bytes.Equal)
	for _, key := range keys {
		if err := checkEntry(len(key), 0); err != nil {
			return usageError{err}
		}
	}
	// A script's writes print nothing, so they need not look first.
	silent := s.mode == modeScript && !c.has("json")
	var present int64
	if !silent {
		if present, err = s.countPresent(c, keys); err != nil {
			return err
		}
	}
	err = s.store.write(toChange, func(b *sift.Batch) {
		for _, key := range keys {
			b.Delete(key)
		}
	})
	if err != nil || silent {
		return err
	}
	return report(s, map[string]int64{"keys": present}, func() {
		if s.store.batch != nil {
			s.printf("queued: ")
		}
		s.printf("deleted %s", counted(present, "key"))
		if absent := int64(len(keys)) - present; absent > 0 {
			s.printf("; %s absent", number(absent))
		}
		s.printf("\n")
	})
}

// countPresent takes the lock first, so that what is counted is what is deleted.
func (s *session) countPresent(c *call, keys [][]byte) (n int64, err error) {
	if _, err := s.store.open(toChange); err != nil {
		return 0, err
	}
	reader, err := s.store.reader()
	// The keys are sorted, so one walk serves those that lie close together, and a gap starts another.
	const longestGap = 32
	for len(keys) > 0 && err == nil {
		rest, gap := sift.Range{Start: keys[0], End: sift.Prefix(keys[len(keys)-1]).End}, 0
		err = eachKey(reader, rest, func(r *row) error {
			for gap++; len(keys) > 0 && bytes.Compare(keys[0], r.key) <= 0; keys = keys[1:] {
				if bytes.Equal(keys[0], r.key) {
					n, gap = n+1, 0
				}
			}
			if len(keys) == 0 || gap > longestGap {
				return errEnough
			}
			return c.ctx.Err()
		})
		if !errors.Is(err, errEnough) {
			break
		}
		err = nil
	}
	return n, err
}

// keysToDelete reads all of a list before the store is locked, since a scan of it may be writing the list.
func (s *session) keysToDelete(c *call) (keys [][]byte, err error) {
	if c.has("file") == (len(c.args) > 0) || c.null && !c.has("file") {
		return nil, usagef("usage: del KEY..., or del --file FILE [--null], where - is standard input")
	}
	if !c.has("file") {
		for _, key := range c.args {
			keys = append(keys, []byte(key))
		}
		return keys, nil
	}
	f, err := s.openInput(c.ctx, c.file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	list, err := interruptibly(c.ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(f, sift.MaxBatchBytes+1)) })
	switch {
	case err != nil:
	case len(list) > sift.MaxBatchBytes:
		err = fmt.Errorf("the keys are over the limit of %s for one atomic write", size(sift.MaxBatchBytes))
	case !c.null:
		err = lines.Each(c.ctx, bytes.NewReader(list), lines.Handler{Line: func(_ int64, line []byte) error {
			keys, err = appendListedKey(keys, string(line))
			return err
		}})
	case len(list) > 0 && list[len(list)-1] != 0: // The start of one key may be another.
		err = errors.New("the last key has no NUL after it, so the list was cut short or is not from scan --null")
	case len(list) > 0:
		keys = bytes.Split(list[:len(list)-1], []byte{0})
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; deleted nothing", f.Name(), err)
	}
	return keys, nil
}

// appendListedKey reads a line as scan --keys-only prints it.
func appendListedKey(keys [][]byte, line string) ([][]byte, error) {
	if strings.Contains(line, "\x00") {
		return nil, errors.New("a NUL byte: add --null for a list from scan --null")
	}
	listed, err := words.Split(nil, line)
	if err == nil && len(listed) > 1 {
		err = errors.New("more than one word: a line is one key, in quotes if it has spaces, as scan --keys-only prints it")
	}
	for _, word := range listed {
		keys = append(keys, []byte(word.Text))
	}
	return keys, err
}
