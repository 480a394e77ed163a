package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
)

// A filterAudit compares one table's filter with its design.
type filterAudit struct {
	Run            int             `json:"run"`
	File           string          `json:"file"`
	Kind           sift.FilterKind `json:"kind"`
	Keys           int64           `json:"keys"`
	BitsPerKey     float64         `json:"bits_per_key"`
	DesignedRate   float64         `json:"designed_rate"`
	MeasuredRate   float64         `json:"measured_rate"`
	Probes         int64           `json:"probes"` // that reached the filter
	FalsePositives int64           `json:"false_positives"`
	Verdict        string          `json:"verdict"`

	keyRange sift.Range
	tries    int64
}

const verdictHigh = "too high"

// probesFor aims at 200 false positives, which measure a rate to within about 15%.
func probesFor(rate float64) int64 { return int64(min(max(200/rate, 10_000), 200_000)) }

func (s *session) filters(c *call) error {
	db, err := s.store.open(toRead)
	if err != nil {
		return err
	}
	// A merge may replace tables meanwhile. Nothing is writing, so merges come to an end.
	measured := map[string]filterAudit{}
	for {
		audits := planAudits(db.Stats().Runs, c.probes)
		var due []filterAudit
		for i, a := range audits {
			if done, ok := measured[a.id()]; ok {
				audits[i].judge(done.Probes, done.FalsePositives)
			} else {
				due = append(due, a)
			}
		}
		if len(due) == 0 {
			return report(s, audits, func() { s.drawAudits(audits) })
		}
		progress := s.startProgress("probing", int64(len(due)), func(n int64) string { return counted(n, "table") })
		for _, a := range due {
			if err := a.measure(c.ctx, db); err != nil {
				return err
			}
			measured[a.id()] = a
			progress.add(1)
		}
		progress.stop()
	}
}

func planAudits(runs []sift.RunStats, probes int64) []filterAudit {
	audits := []filterAudit{}
	for i, run := range runs {
		for _, t := range run.Tables {
			a := filterAudit{Run: i, File: t.File, Kind: t.Filter, Keys: t.Keys, BitsPerKey: t.BitsPerKey, DesignedRate: t.DesignedRate, keyRange: t.Range}
			if t.Filter != sift.NoFilter {
				a.tries = cmp.Or(probes, probesFor(t.DesignedRate))
			}
			audits = append(audits, a)
		}
	}
	return audits
}

// id tells apart the pieces that a merge may leave of one file.
func (a *filterAudit) id() string { return a.File + string(a.keyRange.Start) }

func (a *filterAudit) measure(ctx context.Context, db *sift.DB) error {
	random := rand.New(rand.NewPCG(1, 1)) // a second audit of a table gives the same figures
	for range a.tries {
		if err := ctx.Err(); err != nil {
			return err
		}
		key, ok := randomKeyIn(a.keyRange, random)
		if !ok {
			continue
		}
		trace, err := db.Explain(key)
		if err != nil {
			return err
		}
		for _, step := range trace.Steps {
			if step.File != a.File || step.Filter == sift.FilterNotAsked {
				continue
			}
			a.Probes++
			if step.Filter == sift.FilterMaybe {
				a.FalsePositives++
			}
		}
	}
	return nil
}

// judge allows for chance, and for a filter's own variation about its design.
func (a *filterAudit) judge(probes, falsePositives int64) {
	a.Probes, a.FalsePositives = probes, falsePositives
	expected := a.DesignedRate * float64(a.Probes)
	a.MeasuredRate = float64(a.FalsePositives) / float64(max(a.Probes, 1))
	switch {
	case a.Kind == sift.NoFilter:
		a.Verdict = "no filter"
	case a.Probes == 0: // its range has no room, or a range delete hides it
		a.Verdict = "unasked"
	case float64(a.FalsePositives) > 1.5*expected+4*math.Sqrt(expected)+2:
		a.Verdict = verdictHigh
	default:
		a.Verdict = "ok"
	}
}

// randomKeyIn tries to make a key within r. It ends in 64 random bits, so no store has it.
func randomKeyIn(r sift.Range, random *rand.Rand) ([]byte, bool) {
	shared := base.SharedPrefix(r.Start, r.End)
	low, high := base.Head(r.Start[shared:]), uint64(math.MaxUint64)
	if len(r.End) > 0 {
		high = base.Head(r.End[shared:])
	}
	key := binary.BigEndian.AppendUint64(bytes.Clone(r.Start[:shared]), low+random.Uint64N(max(high-low, 1)))
	key = binary.BigEndian.AppendUint64(key, random.Uint64())
	return key, base.Range(r).Contains(key) && len(key) <= sift.MaxKeyBytes
}

func (s *session) drawAudits(audits []filterAudit) {
	if len(audits) == 0 {
		s.printf("no tables yet; flush or fill writes some\n")
		return
	}
	t := s.newTable()
	t.row("RUN", "TABLE", "KIND", "KEYS", "BITS", "DESIGNED", "MEASURED", "PROBES", "AUDIT")
	for _, a := range audits {
		measured, verdict := "-", a.Verdict
		if a.Probes > 0 {
			measured, verdict = percent(a.MeasuredRate), green(a.Verdict)
		}
		if a.Verdict == verdictHigh {
			verdict = red(a.Verdict)
		}
		t.row(fmt.Sprint(a.Run), a.File, a.Kind.String(), number(a.Keys), fmt.Sprintf("%.1f", a.BitsPerKey),
			percent(a.DesignedRate), measured, number(a.Probes), verdict)
	}
	t.end()
}
