package sift

import (
	"github.com/siftkv/sift/internal/base"
)

// Trace is the way of one read through the store.
type Trace struct {
	Found      bool
	BlocksRead int
	Steps      []TraceStep // one for each memtable, then one for each run, newest first
}

// TraceStep is what one memtable or run did for a read.
type TraceStep struct {
	Run        int    // an index into Stats.Runs, or -1 for a memtable
	File       string // the table whose range holds the key, if one does
	InRange    bool   // always true of a memtable
	Filter     Verdict
	BlocksRead int
	Outcome    Outcome
	ValueFile  string `json:",omitempty"` // where the value that was found lies, if it is large
}

// Verdict is a filter's answer.
type Verdict int

// The verdicts.
const (
	FilterNotAsked Verdict = iota
	FilterAbsent
	FilterMaybe
)

// Outcome is what a memtable or run knew of a key.
type Outcome int

// The outcomes.
const (
	NotHere      = Outcome(0)
	Found        = Outcome(base.Live)
	Deleted      = Outcome(base.Deleted)
	RangeDeleted = Outcome(base.RangeDeleted)
	Expired      = Outcome(base.Expired)
	NotReached   = Expired + 1 // a newer run decided
)

var (
	verdicts = names[Verdict]{"verdict", []string{"not asked", "absent", "maybe"}}
	outcomes = names[Outcome]{"outcome", []string{"not here", "found", "deleted", "range deleted", "expired", "not reached"}}
)

// String returns the verdict in words.
func (v Verdict) String() string { return verdicts.text(v) }

// MarshalText returns what String does.
func (v Verdict) MarshalText() ([]byte, error) { return verdicts.marshal(v) }

// UnmarshalText is the inverse of MarshalText.
func (v *Verdict) UnmarshalText(text []byte) error { return verdicts.unmarshal(v, text) }

// String returns the outcome in words.
func (o Outcome) String() string { return outcomes.text(o) }

// MarshalText returns what String does.
func (o Outcome) MarshalText() ([]byte, error) { return outcomes.marshal(o) }

// UnmarshalText is the inverse of MarshalText.
func (o *Outcome) UnmarshalText(text []byte) error { return outcomes.unmarshal(o, text) }

// Explain reads key as Get does, and tells what each memtable and table did. An absent key
// is no error. The read is left out of Stats, and fetches no large value.
func (db *DB) Explain(key []byte) (Trace, error) {
	steps, reached, err := db.view.Explain(key)
	var trace Trace
	for i, s := range steps {
		step := TraceStep{Run: s.Run, InRange: s.Run < 0 || s.Table != nil, Outcome: Outcome(s.Outcome), ValueFile: s.ValueFile}
		if s.Table != nil {
			step.File = base.TableFile.Name(s.Table.File)
		}
		if s.Filtered {
			if step.Filter = FilterAbsent; s.Passed {
				step.Filter = FilterMaybe
			}
		}
		if s.BlockRead {
			step.BlocksRead = 1
		}
		if i >= reached {
			step.Outcome = NotReached
		}
		trace.Found = trace.Found || step.Outcome == Found
		trace.BlocksRead += step.BlocksRead
		trace.Steps = append(trace.Steps, step)
	}
	return trace, err
}
