package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/siftkv/sift"
)

const (
	accounts       = 20
	openingBalance = 100 // of an account with no key
	bankPrefix     = "bank/"
)

func accountKey(account int) []byte { return fmt.Appendf(nil, "%s%02d", bankPrefix, account) }

// number reads a decimal value, or gives ifAbsent.
func number(v view, key []byte, ifAbsent int) (int, error) {
	value, err := v.Get(key)
	if errors.Is(err, sift.ErrNotFound) {
		return ifAbsent, nil
	}
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(value))
}

func credit(txn *sift.Txn, account, amount int) error {
	key := accountKey(account)
	balance, err := number(txn, key, openingBalance)
	if err != nil {
		return err
	}
	if balance += amount; balance == openingBalance {
		return txn.Delete(key) // so that scans meet keys that come and go
	}
	return txn.Put(key, strconv.AppendInt(nil, int64(balance), 10))
}

func (w *worker) transfer() error {
	from, to := w.rand.IntN(accounts), w.rand.IntN(accounts)
	amount, scan := 10*w.rand.IntN(10), w.rand.IntN(10) == 0
	err := w.db.Update(context.Background(), func(txn *sift.Txn) error {
		if balance, err := number(txn, accountKey(from), openingBalance); err != nil || balance < amount {
			return err
		}
		if err := errors.Join(credit(txn, from, -amount), credit(txn, to, amount)); err != nil || !scan {
			return err
		}
		return checkBank(txn)
	})
	if err != nil {
		return err
	}
	return w.events.Encode(event{Transfer: true})
}

func checkBank(v view) error {
	surplus := 0
	for e, err := range v.Scan(sift.Prefix([]byte(bankPrefix))) {
		if err != nil {
			return err
		}
		balance, err := strconv.Atoi(string(e.Value))
		if err != nil || balance < 0 {
			return fmt.Errorf("%s holds %q", e.Key, e.Value)
		}
		surplus += balance - openingBalance
	}
	if surplus != 0 {
		return fmt.Errorf("the bank's total is off by %d", surplus)
	}
	return nil
}
