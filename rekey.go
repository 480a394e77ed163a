package sift

import (
	"cmp"
	"context"
	"fmt"

	"github.com/siftkv/sift/internal/base"
)

// Rekey changes the key of an encrypted store. It rewrites no data, so its time does not depend
// on the store's size. After a crash exactly one of the two keys opens the store: the new one if
// Rekey returned nil, and the old one if it returned any error but [ErrFailed].
//
// Later writes use a new data key. Earlier ones stay readable to anyone who has both the old key
// and an old copy of the manifest, until [DB.Compact] of the whole store rewrites them.
// Checkpoints, streams and backups keep the key that they were made under.
func (db *DB) Rekey(ctx context.Context, key []byte) error {
	if err := cmp.Or(checkContext(ctx), db.writable()); err != nil {
		return err
	}
	next, err := base.NewKeys(key)
	switch {
	case err != nil:
		return err
	case next == nil:
		return invalid("nil key: to decrypt a store, copy it to a plain one")
	case db.store.Keys == nil:
		return fmt.Errorf("%w: the store is not encrypted: to encrypt it, copy it to one that is", ErrKey)
	}
	return db.store.Writer.Rekey(ctx, next)
}
