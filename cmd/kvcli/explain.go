package main

import (
	"fmt"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

func (s *session) explain(c *call) error {
	key := []byte(c.args[0])
	if err := checkEntry(len(key), 0); err != nil {
		return usageError{err}
	}
	db, err := s.store.open(toRead)
	if err != nil {
		return err
	}
	trace, err := db.Explain(key)
	if err != nil {
		return err
	}
	return report(s, trace, func() { s.drawTrace(key, trace) })
}

func (s *session) drawTrace(key []byte, trace sift.Trace) {
	s.printf("%s\n", bold(words.Quote(key)))
	t, spared := s.newTable(), 0
	for i, step := range trace.Steps {
		place := "memtable"
		if step.Run >= 0 {
			place = fmt.Sprint("run ", step.Run)
			if step.Filter == sift.FilterAbsent {
				spared++
			}
		}
		t.row(branch(i, len(trace.Steps))+place, step.File, describeStep(step))
	}
	t.end()
	verdict := "not found"
	if trace.Found {
		verdict = "found"
	}
	s.printf("%s: %s read, %s skipped by filters\n", verdict, counted(trace.BlocksRead, "block"), counted(spared, "table"))
}

func describeStep(step sift.TraceStep) string {
	const then = " → "
	if step.Outcome == sift.NotReached {
		return faint("not reached")
	}
	way := ""
	switch {
	case step.Run < 0: // a memtable's filter spares no I/O, and would only distract
	case step.Filter == sift.FilterAbsent:
		way = green("filter says no") + then
	case step.Filter == sift.FilterMaybe:
		way = "filter says maybe" + then
	case !step.InRange:
		way = "outside its key range" + then
	}
	if step.BlocksRead > 0 {
		way += counted(step.BlocksRead, "block") + " read" + then
	}
	switch {
	case step.ValueFile != "":
		return way + bold("found") + then + "value in " + step.ValueFile
	case step.Outcome == sift.Found:
		return way + bold("found")
	case step.Outcome == sift.Deleted:
		return way + red("deleted")
	case step.Outcome == sift.RangeDeleted:
		return way + red("deleted by a range")
	case step.Outcome == sift.Expired:
		return way + red("expired")
	case step.Run >= 0 && step.Filter == sift.FilterMaybe:
		return way + yellow("false positive")
	case step.Run >= 0 && step.BlocksRead == 0:
		return way + "skipped"
	}
	return way + "not here"
}
