package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/siftkv/sift"
)

const (
	roundsPerStore = 60
	maxLifetime    = 600 * time.Millisecond
	closeTimeout   = time.Minute // beyond which a child counts as deadlocked
)

type totals struct {
	kills, closes, transfers, batches, linearized, sideReads int
}

func (t totals) String() string {
	return fmt.Sprintf("%d kills, %d clean closes, %d transfers, %d ledger batches, %d operations linearized, %d read-only opens beside the writer",
		t.kills, t.closes, t.transfers, t.batches, t.linearized, t.sideReads)
}

// A supervisor runs one child after another on the same store.
type supervisor struct {
	dir    string
	rand   *rand.Rand
	duty   float64
	rounds int
	known  contents // as last read; none of it may be lost
	totals totals
}

func newSupervisor(root string, seed uint64, duty float64) *supervisor {
	return &supervisor{dir: filepath.Join(root, "store"), rand: rand.New(rand.NewPCG(seed, 0)), duty: duty}
}

func (s *supervisor) round() error {
	if s.rounds%roundsPerStore == 0 { // so that kills also meet a store's creation
		if err := os.RemoveAll(s.dir); err != nil {
			return err
		}
		s.known = contents{}
	}
	s.rounds++
	p := s.randomPlan()
	events, err := s.runChild(p)
	if err == nil {
		start := time.Now()
		err = s.checkAfter(events)
		s.rest(start)
	}
	if err != nil {
		return fmt.Errorf("round %d with %+v: %w", s.rounds, p, err)
	}
	return nil
}

// rest keeps the supervisor's own work since start to its duty.
func (s *supervisor) rest(start time.Time) {
	time.Sleep(time.Duration(float64(time.Since(start)) * (1/s.duty - 1)))
}

func (s *supervisor) randomPlan() plan {
	return plan{
		Dir:  s.dir,
		Seed: s.rand.Uint64(),
		Duty: s.duty,
		Options: sift.Options{
			NoSync:        s.rand.IntN(2) == 0,
			MemoryBytes:   2 << 20 << s.rand.IntN(6),
			MemtableBytes: 4 << 10 << s.rand.IntN(8),
			Compaction:    []sift.Strategy{sift.Adaptive, sift.Leveled, sift.Tiered}[s.rand.IntN(3)],
			Compression:   []sift.Compression{sift.Snappy, sift.NoCompression}[s.rand.IntN(2)],
			Filter: sift.FilterOptions{
				Kind:        []sift.FilterKind{sift.Bloom, sift.Ribbon, sift.NoFilter}[s.rand.IntN(3)],
				PrefixBytes: s.rand.IntN(10) - 1,
			},
		},
		TableBytes:  16 << 10 << s.rand.IntN(6),
		FailingSync: max(s.rand.Int64N(800)-600, 0),
	}
}

// runChild returns what a child reported before it was killed or, now and then, closed.
func (s *supervisor) runChild(p plan) ([]event, error) {
	lifetime := time.Duration(s.rand.Int64N(int64(maxLifetime)))
	if s.rand.IntN(5) == 0 {
		lifetime /= 20 // during recovery
	}
	graceful := s.rand.IntN(8) == 0
	encoded, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ctx, kill := context.WithTimeout(context.Background(), lifetime+closeTimeout)
	defer kill()
	var stdout, stderr bytes.Buffer
	child := exec.CommandContext(ctx, self)
	child.Env = append(os.Environ(), planVariable+"="+string(encoded), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	child.Stdout, child.Stderr = &stdout, &stderr
	stdin, err := child.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := child.Start(); err != nil {
		return nil, err
	}

	var sideReader sync.WaitGroup
	var sideErr error
	sideReader.Go(func() { sideErr = s.readBeside(time.Now().Add(lifetime)) })
	time.Sleep(lifetime)
	if graceful {
		s.totals.closes++
		stdin.Close()
	} else {
		s.totals.kills++
		kill()
	}
	err = child.Wait()
	sideReader.Wait()
	if stderr.Len() > 0 || graceful && err != nil {
		return nil, fmt.Errorf("the child failed: %s%w", &stderr, err)
	}
	if sideErr != nil {
		return nil, fmt.Errorf("beside the writer: %w", sideErr)
	}
	return decodeEvents(&stdout)
}

func decodeEvents(r io.Reader) (events []event, err error) {
	for decoder := json.NewDecoder(r); ; {
		var e event
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return events, nil
		} else if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
}

func (s *supervisor) readBeside(deadline time.Time) error {
	for start := time.Now(); start.Before(deadline); start = time.Now() {
		found, err := s.read(sift.Options{ReadOnly: true}, false)
		if err == nil {
			err = checkLedgersReach(found.heads, s.known.heads)
		}
		if err != nil {
			return err
		}
		s.totals.sideReads++
		time.Sleep(min(time.Until(deadline), 50*time.Millisecond+10*time.Since(start)))
	}
	return nil
}

// read opens the store and checks it. One that was never created reads as empty.
func (s *supervisor) read(opts sift.Options, verify bool) (found contents, err error) {
	db, err := sift.Open(s.dir, opts)
	if errors.Is(err, fs.ErrNotExist) && !errors.Is(err, sift.ErrCorrupt) && s.known == (contents{}) {
		return contents{}, nil
	}
	if err != nil {
		return contents{}, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if verify {
		if err := db.Verify(context.Background()); err != nil {
			return contents{}, err
		}
	}
	return readContents(db)
}

// checkAfter compares the store with what its last child reported.
func (s *supervisor) checkAfter(events []event) error {
	// A read-only open leaves the recovery to the next child, which may be killed in it.
	found, err := s.read(sift.Options{ReadOnly: s.rand.IntN(3) > 0}, s.rand.IntN(4) == 0)
	if err != nil {
		return err
	}
	acknowledged := s.known.heads
	var accesses []access
	for _, e := range events {
		switch {
		case e.Access != nil:
			accesses = append(accesses, *e.Access)
		case e.Batch != nil:
			acknowledged[e.Batch.Ledger] = e.Batch.Number
			s.totals.batches++
		case e.Transfer:
			s.totals.transfers++
		}
	}
	if err := checkLedgersReach(found.heads, acknowledged); err != nil {
		return err
	}
	checked, err := checkLinearizable(s.known.registers, accesses, found.registers)
	s.totals.linearized += checked
	s.known = found
	return err
}
