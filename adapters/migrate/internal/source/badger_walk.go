package source

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/siftkv/sift"
)

// lastExpiry is the last second that sift can hold, in the year 2554.
const lastExpiry = math.MaxUint64/1_000_000_000 - 1

// badgerWalk is one pass over a Badger store.
type badgerWalk struct {
	db       *badger.DB
	log      *badgerLog
	userMeta bool

	olderVersions, farExpiries int64
	value                      []byte
}

// run looks at every version, since only older ones tell whether a merge operand is the whole value.
func (w badgerWalk) run(visit func(sift.Entry) error) (notes []string, _ error) {
	txn := w.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{AllVersions: true})
	defer it.Close()
	var key []byte        // Badger has no empty key.
	var operand, end bool // of the version before: it is a merge operand; it hides all older ones
	for it.Rewind(); it.Valid(); it.Next() {
		item := it.Item()
		dead := item.IsDeletedOrExpired()
		if !bytes.Equal(item.Key(), key) {
			key, operand, end = item.KeyCopy(key), isOperand(item), false
			if !dead {
				if err := w.visit(item, visit); err != nil {
					return nil, err
				}
			}
		} else if !end && !dead {
			if operand {
				return nil, fmt.Errorf("the value of %.100q needs a merge operator; have your program Stop the operator, which merges it", key)
			}
			w.olderVersions++
		}
		end = end || dead || item.DiscardEarlierVersions()
	}
	if w.olderVersions > 0 {
		notes = append(notes, fmt.Sprintf("older versions of keys, left out: %d", w.olderVersions))
	}
	if w.farExpiries > 0 {
		notes = append(notes, fmt.Sprintf("expiries brought forward to the year 2554: %d", w.farExpiries))
	}
	return notes, w.log.err()
}

func (w *badgerWalk) visit(item *badger.Item, visit func(sift.Entry) error) error {
	if item.UserMeta() != 0 && !w.userMeta {
		return fmt.Errorf("%.100q has a UserMeta byte, and sift has none; --user-meta puts it before every value", item.Key())
	}
	entry := sift.Entry{Key: item.Key()}
	if at := item.ExpiresAt(); at != 0 {
		if entry.Expires = time.Unix(int64(min(at, lastExpiry)), 0); at > lastExpiry {
			w.farExpiries++
		}
	}
	return item.Value(func(value []byte) error {
		if err := w.log.err(); err != nil {
			return fmt.Errorf("the value of %.100q is damaged or missing (--log-dir names a separate ValueDir): %w", entry.Key, err)
		}
		if entry.Value = value; w.userMeta {
			w.value = append(append(w.value[:0], item.UserMeta()), value...)
			entry.Value = w.value
		}
		return visit(entry)
	})
}

var itemMeta, _ = reflect.TypeFor[badger.Item]().FieldByName("meta")

// isOperand reads a flag that Badger stores but has no method for.
func isOperand(item *badger.Item) bool {
	const mergeBit = 1 << 3
	return reflect.ValueOf(item).Elem().Field(itemMeta.Index[0]).Uint()&mergeBit != 0
}

// badgerLog keeps the first error. Badger only logs a value or a table that it cannot read.
type badgerLog struct{ first atomic.Pointer[error] }

func (l *badgerLog) Errorf(format string, args ...any) {
	l.first.CompareAndSwap(nil, new(fmt.Errorf(format, args...)))
}
func (*badgerLog) Warningf(string, ...any) {}
func (*badgerLog) Infof(string, ...any)    {}
func (*badgerLog) Debugf(string, ...any)   {}

func (l *badgerLog) err() error {
	if first := l.first.Load(); first != nil {
		return *first
	}
	return nil
}
