package compaction

import (
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// expired drops, from the oldest run that has any, the tables in which nothing is live and
// under which there is nothing to uncover.
func (p picker) expired() []*Job {
	for i, run := range slices.Backward(p.free) {
		var steps []Step
		for _, t := range run {
			if t.Props.AllDead(p.Now) && !overlaps(p.free[i+1:], t.Bounds) && !overlaps(p.below, t.Bounds) {
				steps = append(steps, Step{Action: Drop, Keys: t.Bounds})
			}
		}
		if len(steps) > 0 {
			return []*Job{{Reason: Expired, Newest: run.ID(), Oldest: run.ID(), Steps: steps}}
		}
	}
	return nil
}

// NextExpiry returns when the estimates of what has expired in some tables next change, if they do.
func NextExpiry(tables []*Table, now base.Time) (next base.Time, ok bool) {
	for _, t := range tables {
		for _, at := range t.Props.Expiries[1:] {
			if at > now && (!ok || at < next) {
				next, ok = at, true
			}
		}
	}
	return next, ok
}

// DeadBytes returns a function that estimates the space that merging a table down to the
// oldest run would free: what it hides, what is dead in it, and its share of the parts of
// its file that earlier merges took.
func DeadBytes(runs []Run, now base.Time) func(*Table) float64 {
	remaining := map[base.FileNum]int64{}
	for _, t := range slices.Concat(runs...) {
		if t.clipped() {
			remaining[t.File] += t.Bytes
		}
	}
	return func(t *Table) float64 {
		dead := deadRecordBytes(t, now)
		if left := remaining[t.File]; left > 0 {
			dead += float64(max(t.FileBytes-left, 0)) * float64(t.Bytes) / float64(left) * float64(t.FileBytes+t.Props.ValueBytes) / float64(t.FileBytes)
		}
		return dead
	}
}

func deadRecordBytes(t *Table, now base.Time) float64 {
	return hiddenOrDeletedBytes(t) + diskBytes(t, t.Props.ExpiredBytes(now))
}

// hiddenOrDeletedBytes is the space of a table's deletes, and of the older records that it hides.
func hiddenOrDeletedBytes(t *Table) float64 {
	return float64(t.HiddenBytes) + diskBytes(t, t.Props.TombstoneBytes)
}

func diskBytes(t *Table, rawBytes int64) float64 {
	return float64(t.WeightBytes()) * float64(rawBytes) / float64(max(t.Props.RawBytes+t.Props.ValueBytes, 1))
}

// maxDeadShare is the dead share of a key range at which it is rewritten while writes go on.
// It keeps dead data to half of the free disk, unless that would take a merge for next to nothing.
func (s Situation) maxDeadShare() float64 {
	const least, most = 1.0 / 16, 1.0 / 2
	if s.FreeBytes == 0 {
		return most
	}
	return min(max(float64(s.FreeBytes)/2/float64(sum(slices.Concat(s.Runs...), (*Table).WeightBytes)), least), most)
}

// deadSpace rewrites the key range with the most to free among those that are dead enough.
// Large values count in what it frees and not in its size, since they stay where they are.
func (p picker) deadSpace() []*Job {
	const maxIdleShare, partMargin = 1.0 / 4, 1.25
	// This merge holds every run and may remove none, so too many runs come first.
	if len(p.below) > 0 || len(p.Runs) >= p.limits(p.Situation).slowRuns {
		return nil
	}
	share, least := p.maxDeadShare(), float64(min(p.TableBytes, p.maxTableBytes(), jobOverheadBytes))
	if p.Idle {
		share, least = min(share, maxIdleShare), 0
	}
	inTables := DeadBytes(p.Runs, p.Now)
	deadBytes := p.freeable(func(t *Table) float64 { return inTables(t) + p.eviction.deadBytes(t) })
	whole := float64(totalBytes(p.free))
	keys, ok := bestRange(p.free, deadBytes, func(dead, size float64) bool {
		// Under even overwrites, some part always seems the deadest. Merging it cuts files, whose
		// remains then make its neighbours seem so. One merge of the whole writes far less.
		if size < whole && !p.Idle && len(p.Damaged) == 0 {
			size *= partMargin
		}
		return dead > max(share*size, least)
	})
	if !ok {
		return nil
	}
	return p.planAroundDamage(DeadSpace, keys)
}
