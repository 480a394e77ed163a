package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strconv"

	"github.com/siftkv/sift"
)

// A ledger has one writer, whose batch n (from 1) adds line n, sets the head to n and
// removes line n-ledgerLines. So the head alone says what a ledger must hold.
const (
	ledgers     = 2
	ledgerLines = 200
)

type ledgerHeads [ledgers]int

// A ledgerBatch is one that Apply acknowledged.
type ledgerBatch struct{ Ledger, Number int }

func headKey(ledger int) []byte       { return fmt.Appendf(nil, "head/%d", ledger) }
func ledgerPrefix(ledger int) []byte  { return fmt.Appendf(nil, "ledger/%d/", ledger) }
func lineKey(ledger, line int) []byte { return fmt.Appendf(ledgerPrefix(ledger), "%010d", line) }

// valueFor derives a value of 32 to 256 bytes from its key, or now and then a large one.
func valueFor(key []byte) []byte {
	sum := sha256.Sum256(key)
	if sum[1] < 4 {
		return bytes.Repeat(sum[:], 128+8*int(sum[0]))
	}
	return bytes.Repeat(sum[:], 1+int(sum[0]%8))
}

func (w *worker) extendLedger(ledger int) error {
	head, err := number(w.db, headKey(ledger), 0)
	if err != nil {
		return err
	}
	head++
	batch := sift.Batch{NoSync: w.rand.IntN(2) == 0}
	batch.Put(lineKey(ledger, head), valueFor(lineKey(ledger, head)))
	if oldest := max(0, head-ledgerLines); w.rand.IntN(20) == 0 {
		batch.DeleteRange(sift.Range{Start: lineKey(ledger, max(0, oldest-5)), End: lineKey(ledger, oldest+1)})
	} else {
		batch.Delete(lineKey(ledger, oldest))
	}
	batch.Put(headKey(ledger), []byte(strconv.Itoa(head)))
	if err := w.db.Apply(&batch); err != nil {
		return err
	}
	return w.events.Encode(event{Batch: &ledgerBatch{ledger, head}})
}

func checkLedger(v view, ledger int) (head int, err error) {
	if head, err = number(v, headKey(ledger), 0); err != nil {
		return 0, err
	}
	line := max(0, head-ledgerLines)
	for e, err := range v.Scan(sift.Prefix(ledgerPrefix(ledger))) {
		if err != nil {
			return 0, err
		}
		line++
		if want := lineKey(ledger, line); !bytes.Equal(e.Key, want) || !bytes.Equal(e.Value, valueFor(want)) {
			return 0, fmt.Errorf("with head %d, found %q = %.16q in place of %s", head, e.Key, e.Value, want)
		}
	}
	if line != head {
		return 0, fmt.Errorf("ledger %d ends at line %d, but its head is %d", ledger, line, head)
	}
	return head, nil
}

func checkLedgersReach(found, acknowledged ledgerHeads) error {
	for ledger := range ledgers {
		if found[ledger] < acknowledged[ledger] {
			return fmt.Errorf("ledger %d ends at batch %d, but %d was acknowledged", ledger, found[ledger], acknowledged[ledger])
		}
	}
	return nil
}
