package compaction_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/sstable"
)

const (
	mib = 1 << 20
	now = base.Time(1000)
)

// parseRuns reads runs, newest first, such as "a-m:4 m-z:4:expired | a-z:90". A table is
// its bounds, its MiB, and a trait. The oldest run is number 1.
func parseRuns(text string) (runs []compaction.Run) {
	texts := strings.Split(text, "|")
	for i, each := range texts {
		var run compaction.Run
		for _, field := range strings.Fields(each) {
			t := &compaction.Table{Bounds: base.Range{Start: []byte(field[:1]), End: []byte(field[2:3])}}
			size, trait, _ := strings.Cut(field[4:], ":")
			_, _ = fmt.Sscan(size, &t.Bytes) // A slip here shows as a wrong pick.
			t.Bytes *= mib
			t.Run, t.File, t.FileBytes = compaction.RunID(len(texts)-i), base.FileNum(100*(len(texts)-i)+len(run)), t.Bytes
			t.Props = sstable.Properties{Format: base.DefaultSettings.TableFormat, Commit: base.Commit(t.Run), Keys: t.Bytes / 64, RawBytes: t.Bytes}
			switch trait {
			case "expired":
				t.Props.ExpiringKeys, t.Props.ExpiringBytes = t.Props.Keys, t.Bytes
			case "hides":
				t.HiddenBytes = 20 * t.Bytes
			case "aging": // an eighth has expired
				t.Props.ExpiringKeys, t.Props.ExpiringBytes = t.Props.Keys, t.Bytes
				t.Props.Expiries = [9]base.Time{1, 1, 2 * now, 2 * now, 2 * now, 2 * now, 2 * now, 2 * now, 2 * now}
			case "clipped":
				t.FileBytes++
			case "merged":
				t.Props.Commit = 3
			case "rich":
				t.Props.Format.BitsPerKey = 20
			}
			run = append(run, t)
		}
		runs = append(runs, run)
	}
	return runs
}

func alike(n int) string { return strings.Repeat("a-z:4|", n-1) + "a-z:4" }

func policy(strategy base.Strategy) compaction.Policy {
	p := compaction.Policy{Settings: base.DefaultSettings, TableBytes: 4 * mib}
	p.Strategy = strategy
	return p
}

func describe(jobs []*compaction.Job) string {
	var texts []string
	for _, job := range jobs {
		text := fmt.Sprintf("%s %d..%d", job.Reason, job.Newest, job.Oldest)
		for _, step := range job.Steps {
			text += fmt.Sprintf(", %s %s-%s", [...]string{"rewrite", "move", "drop"}[step.Action], step.Keys.Start, step.Keys.End)
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "; ")
}

func seeks(file base.FileNum, bytes int64) compaction.Situation {
	return compaction.Situation{Debts: map[base.FileNum]compaction.Debt{file: {Seeks: bytes / 256}}, BudgetBytes: 1000 * mib}
}

func skips(file base.FileNum, records int64) compaction.Situation {
	return compaction.Situation{Debts: map[base.FileNum]compaction.Debt{file: {Skipped: records}}, BudgetBytes: 1000 * mib}
}

func damaged(file base.FileNum) compaction.Situation {
	return compaction.Situation{Damaged: map[base.FileNum]bool{file: true}}
}

func TestPick(t *testing.T) {
	type when = compaction.Situation
	idle, oldestBusy := when{Idle: true, BudgetBytes: 1000 * mib}, when{Running: []*compaction.Job{{Newest: 1, Oldest: 1}}}
	paused, reopened := when{Paused: true, BudgetBytes: 1000 * mib}, when{Reopened: true, BudgetBytes: 1000 * mib}
	for _, c := range []struct {
		name     string
		strategy base.Strategy
		runs     string
		when     when
		want     string
	}{
		{"one run is left alone", base.Leveled, "a-m:1 m-z:1", idle, ""},
		{"adaptive waits for its cap", base.Adaptive, alike(32), when{}, ""},
		{"adaptive merges at its cap", base.Adaptive, alike(33), when{}, "run sizes 33..1, rewrite a-z"},
		{"the cap merges like runs", base.Adaptive, alike(32) + "|a-z:900", when{}, "run count 33..2, rewrite a-z"},
		{"tiered waits for four", base.Tiered, alike(3), idle, ""},
		{"tiered merges a tier", base.Tiered, alike(4) + "|a-z:16", when{}, "run sizes 5..2, rewrite a-z"},
		{"leveled waits for a quarter", base.Leveled, "a-z:4 | a-z:17", when{}, ""},
		{"leveled merges a quarter", base.Leveled, "a-z:4 | a-z:16", when{}, "run sizes 2..1, rewrite a-z"},
		{"only overlap is rewritten", base.Leveled, "g-h:4 | a-f:8 f-m:8 m-z:8", when{}, "run sizes 2..1, rewrite f-m"},
		{"steps follow tables", base.Leveled, "a-z:8 | a-f:8 f-m:8 m-z:8", when{}, "run sizes 2..1, rewrite a-f, rewrite f-m, rewrite m-z"},
		{"a gap in one run is no huge step", base.Leveled, "a-z:50 | w-x:1 x-y:1 y-z:1 z-~:1 | a-f:90 f-m:90 m-~:1", when{}, "run sizes 3..1, rewrite a-f, rewrite f-x, rewrite x-y, rewrite y-z, rewrite z-~"},
		{"disjoint tables move", base.Adaptive, "m-p:4 p-z:4 | a-m:4", when{}, "run sizes 2..1, move m-z"},
		{"small neighbours join", base.Adaptive, "p-z:1 | a-m:4 m-p:1", when{BudgetBytes: 2 * mib}, "run sizes 2..1, rewrite m-z"},
		{"if the budget covers it", base.Adaptive, "p-z:1 | a-m:4 m-p:1", when{BudgetBytes: mib}, "run sizes 2..1, move p-z"},
		{"a pause merges a store that has doubled", base.Adaptive, alike(3), paused, "idle 3..1, rewrite a-z"},
		{"and no other", base.Adaptive, alike(3) + "|a-z:13", paused, ""},
		{"small merges leave the budget to a wide one", base.Adaptive, "a-z:4 | a-z:4 | a-z:40 | a-z:90", when{Idle: true, BudgetBytes: 30 * mib}, ""},
		{"an idle store gives back extra bits", base.Adaptive, "a-z:4:rich | a-z:90", idle, "filter bits 2..2, rewrite a-z"},
		{"unless they are few", base.Adaptive, "a-z:2:rich | a-z:90", idle, ""},
		{"or the budget is short", base.Adaptive, "a-z:4:rich | a-z:20 | a-z:90", when{Idle: true}, ""},
		{"and nobody asks", base.Adaptive, "a-z:4:rich | a-z:20 | a-z:90", when{Idle: true, Asked: true}, "filter bits 3..3, rewrite a-z"},
		{"reads leave a tiny run", base.Adaptive, "a-z:1 | a-z:90", seeks(200, 900*mib), ""},
		{"a filter far off is rewritten", base.Adaptive, "m-z:4:rich | a-m:4", when{}, "run sizes 2..1, rewrite m-z"},
		{"no eager job beside another", base.Leveled, alike(4), oldestBusy, ""},
		{"unless writers would be slowed", base.Leveled, alike(13), oldestBusy, "run count 13..2, rewrite a-z"},
		{"idle merges to one run", base.Adaptive, "a-z:4 | a-z:60", idle, "idle 2..1, rewrite a-z"},
		{"idle leaves a dominant run", base.Adaptive, "a-z:4 | a-z:70", idle, ""},
		{"idle keeps to its budget", base.Adaptive, alike(2) + "|a-z:60", when{Idle: true, BudgetBytes: 8 * mib}, "idle 3..2, rewrite a-z"},
		{"expired tables are dropped", base.Tiered, "a-m:4:expired m-z:4", when{}, "expired tables 1..1, drop a-m"},
		{"unless they hide", base.Tiered, "a-m:4:expired | a-z:90", when{}, ""},
		{"or hide a busy run", base.Tiered, "a-m:4:expired | a-z:90", oldestBusy, ""},
		{"a third dead waits", base.Tiered, "a-z:1:hides | a-z:60", when{}, ""},
		{"until writes stop", base.Tiered, "a-z:1:hides | a-z:60", when{Idle: true}, "dead space 2..1, rewrite a-z"},
		{"a dead range goes alone", base.Tiered, "a-b:1:hides | a-f:24 f-z:900", when{}, "dead space 2..1, rewrite a-f"},
		{"small debts wait", base.Adaptive, alike(2), seeks(200, 8*mib), ""},
		{"reads pay for a merge", base.Adaptive, alike(2) + "|a-z:900", seeks(300, 10*mib), "read debt 3..2, rewrite a-z"},
		{"the oldest run has no debt", base.Adaptive, alike(2), seeks(100, 900*mib), ""},
		{"tiered ignores reads", base.Tiered, alike(2), seeks(200, 900*mib), ""},
		{"tiered ignores skips", base.Tiered, "a-z:4:aging", skips(100, 1e9), ""},
		{"few skips wait", base.Adaptive, "a-m:4:aging m-z:90:aging", skips(100, 1e5), ""},
		{"skips purge a table of a single run", base.Adaptive, "a-m:4:aging m-z:90:aging", skips(100, 2e5), "read debt 1..1, rewrite a-m"},
		{"and no other, however many", base.Adaptive, "a-m:4:aging m-z:90:aging", skips(100, 1e9), "read debt 1..1, rewrite a-m"},
		{"skips take deletes to the oldest run", base.Adaptive, "a-b:1 | a-f:4 f-z:900", skips(200, 2e5), "read debt 2..1, rewrite a-f"},
		{"and nowhere short of it", base.Adaptive, alike(2) + "|a-z:900", skips(300, 1e6), ""},
		{"skips of a clean table start nothing", base.Adaptive, "a-z:4", skips(100, 1e9), ""},
		{"a small disk frees a third dead", base.Tiered, "a-z:1:hides | a-z:60", when{FreeBytes: 30 * mib}, "dead space 2..1, rewrite a-z"},
		{"a full one does not merge for a trifle", base.Tiered, "a-z:1:hides | a-z:600", when{FreeBytes: 1}, ""},
		{"whole runs merge above damage", base.Leveled, alike(4), damaged(200), "run sizes 4..3, rewrite a-z"},
		{"and below it", base.Leveled, alike(4), damaged(300), "run sizes 2..1, rewrite a-z"},
		{"dead space goes around damage", base.Tiered, "a-z:4:hides | a-z:4 | a-f:4 f-m:4 m-z:4", damaged(101),
			"dead space 3..2, rewrite f-m; dead space 3..1, rewrite a-f; dead space 3..1, rewrite m-z"},
		{"what damage keeps dead starts nothing", base.Tiered, "f-m:4:hides | f-m:4", damaged(100), ""},
		{"a damaged table expires", base.Tiered, "a-m:4:expired", damaged(100), "expired tables 1..1, drop a-m"},
		{"a cut merge resumes", base.Adaptive, "a-z:4 | m-z:4 | m-z:4 | a-m:12:merged m-z:4", reopened, "resumed 3..1, rewrite m-z"},
		{"a merged range is not one", base.Adaptive, "m-z:1 | m-z:1 | a-m:12:merged m-z:900", reopened, ""},
	} {
		c.when.Runs, c.when.Now = parseRuns(c.runs), now
		if got := describe(policy(c.strategy).Pick(c.when)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestPurge(t *testing.T) {
	for _, c := range []struct{ runs, start, end, want string }{
		{"a-m:4 m-z:4", "", "", ""},
		{"a-m:4:rich m-z:4", "", "", "requested 1..1, rewrite a-m"},
		{"a-m:4 | a-m:4 m-z:4", "c", "d", "requested 2..1, rewrite a-m"},
		{"a-m:4 | a-m:4 m-z:4", "d", "c", ""},
		{"a-m:4 | a-m:4 m-z:4", "n", "", ""},
		{"a-m:4 m-z:4:clipped", "c", "d", "requested 1..1, rewrite m-z"},
		{"a-z:1 | a-f:90 f-m:4 m-z:90", "g", "h", "requested 2..1, rewrite f-m; requested 2..2, rewrite a-f, rewrite m-z"},
	} {
		s := damaged(100) // which a request ignores
		s.Runs, s.Now = parseRuns(c.runs), now
		if got := describe(policy(base.Adaptive).Purge(s, base.Range{Start: []byte(c.start), End: []byte(c.end)})); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestPressureFollowsRunsAndDeadSpace(t *testing.T) {
	for runs, want := range map[string]int{
		alike(47): 0, alike(48): 1, alike(60): 13,
		"a-z:1:hides | a-z:20": 0, "a-z:50:hides | a-z:2000": 0, "a-z:500:hides | a-z:10000": 32,
	} {
		if got := policy(base.Adaptive).Pressure(compaction.Situation{Runs: parseRuns(runs), Now: now}); got != want {
			t.Errorf("%.30s: got %d, want %d", runs, got, want)
		}
	}
}

func TestOnlyAJobThatAnIdleMergeWouldRedoIsSuperseded(t *testing.T) {
	job := &compaction.Job{Reason: compaction.RunSizes, Newest: 2, Oldest: 1}
	for runs, want := range map[string]bool{"a-z:9 | a-z:50 | a-z:50": true, "a-z:1 | a-z:50 | a-z:50": false} {
		s := compaction.Situation{Runs: parseRuns(runs), Idle: true, BudgetBytes: 900 * mib}
		if policy(base.Adaptive).Superseded(s, job) != want || policy(base.Tiered).Superseded(s, job) {
			t.Errorf("%s: want %v, and false if tiered", runs, want)
		}
	}
}

func TestCutClipsEveryInputAtTheSameKeys(t *testing.T) {
	runs := parseRuns("a-z:4 | a-z:4 | a-h:4 h-z:4 | a-z:4")
	job, keys := &compaction.Job{Newest: 3, Oldest: 2}, base.Range{Start: []byte("f"), End: []byte("m")}
	for _, err := range []error{nil, errors.New("unreadable index")} {
		var edit compaction.Change
		job.Cut(&edit, runs, keys, false, func(int, int, base.Range) (int64, error) { return 9 * mib, err })
		tables, _ := edit.Apply(slices.Concat(runs...))
		var got []string
		for _, table := range tables {
			got = append(got, fmt.Sprintf("%d:%s-%s:%v", table.Run, table.Bounds.Start, table.Bounds.End, table.Bytes < table.FileBytes))
		}
		if want := "[4:a-z:false 3:a-f:true 3:m-z:true 2:a-f:true 2:m-z:true 1:a-z:false]"; fmt.Sprint(got) != want {
			t.Errorf("with error %v: got %v, want %s", err, got, want)
		}
	}
}

func TestSkipsFlushAMemtableOnceTheyCostMore(t *testing.T) {
	p := policy(base.Adaptive)
	if !p.FlushForReads(1e5, mib) || p.FlushForReads(1e5, 4*mib) || p.FlushForReads(1e4, 0) || policy(base.Tiered).FlushForReads(1e9, mib) {
		t.Error("want a flush only for 100,000 skips in 1 MiB, and none if tiered")
	}
}

func TestFlushGetsExtraBitsOnlyOverOlderRuns(t *testing.T) {
	p, runs := policy(base.Adaptive), parseRuns("a-m:900")
	bits := func(start string) float64 {
		return p.FlushFormat(runs, base.Range{Start: []byte(start)}, 100_000).BitsPerKey
	}
	if over, beside := bits("a"), bits("m"); over < 19 || over >= 20 || beside != 10 {
		t.Errorf("%v bits over a large run, and %v beside it", over, beside)
	}
	if p.EvenFilters = true; bits("a") != 10 {
		t.Errorf("%v bits with no split", bits("a"))
	}
}
