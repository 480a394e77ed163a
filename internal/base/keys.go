package base

import (
	"bytes"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"slices"
	"sync"
)

// KeyBytes is the size of a user's key, and of a data key.
const KeyBytes = 32

type dataKey struct {
	id     Identity
	secret []byte
}

// Keys is a user's key and the data keys that it has unlocked. Files are encrypted under data
// keys, and the user's key seals only those, so it can change without a file being rewritten.
// No data key is ever forgotten, so none has to be tracked through the files that use it.
//
// A nil *Keys stands for a plain store, in every method. It is safe for concurrent use.
type Keys struct {
	mu      sync.Mutex
	user    []byte
	known   []dataKey
	current Identity // for new files; 0 until one is read or drawn
}

// NewKeys returns nil for a nil key. An empty one is an error, since it is most likely a failed lookup.
func NewKeys(user []byte) (*Keys, error) {
	if user == nil {
		return nil, nil
	}
	if len(user) != KeyBytes {
		return nil, fmt.Errorf("%w: the encryption key has %d bytes, and must have %d", ErrInvalid, len(user), KeyBytes)
	}
	return &Keys{user: bytes.Clone(user)}, nil
}

// Clone returns keys that later changes to these leave alone.
func (ks *Keys) Clone() *Keys {
	if ks == nil {
		return nil
	}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	return &Keys{user: ks.user, known: slices.Clone(ks.known), current: ks.current}
}

// Match reports whether the user's key is this one, where nil means none.
func (ks *Keys) Match(user []byte) bool {
	if ks == nil {
		return user == nil
	}
	return subtle.ConstantTimeCompare(ks.Clone().user, user) == 1
}

// Current names the data key that new files get. It is 0 if there is none yet.
func (ks *Keys) Current() Identity {
	if ks == nil {
		return 0
	}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	return ks.current
}

// Rotate moves to next's user key and to a new data key, provided that save can make them durable.
// Meanwhile these keys read what save writes, but new files keep to the old data key.
func (ks *Keys) Rotate(next *Keys, save func(*Keys) error) error {
	ks.mu.Lock()
	id := ks.draw()
	next = &Keys{user: next.user, known: slices.Clone(ks.known), current: id}
	ks.mu.Unlock()
	if err := save(next); err != nil {
		return err
	}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	ks.user, ks.current = next.user, id
	return nil
}

func (ks *Keys) draw() Identity {
	key := dataKey{max(NewIdentity(), 1), randomKey()}
	ks.known = append(ks.known, key)
	return key.id
}

func randomKey() []byte {
	key := make([]byte, KeyBytes)
	_, _ = rand.Read(key) // It never fails.
	return key
}

// secret returns nil if the data key is not known.
func (ks *Keys) secret(id Identity) []byte {
	if i := slices.IndexFunc(ks.known, func(k dataKey) bool { return k.id == id }); i >= 0 {
		return ks.known[i].secret
	}
	return nil
}

// dataKeyList is what a user's key seals.
type dataKeyList []dataKey

func (l *dataKeyList) fields(f *Fields) {
	ListField(f, 1, "a data key", (*[]dataKey)(l), func(k *dataKey, f *Fields) {
		IntField(f, 1, &k.id)
		f.Bytes(2, &k.secret)
	})
}

const keyListContext = "sift data keys"

func (ks *Keys) sealList(salt []byte) []byte {
	list := AppendFields(nil, (*dataKeyList)(&ks.known).fields)
	return newAEAD(ks.user, salt, keyListContext).Seal(nil, nil, list, nil)
}

// unlock learns the data keys in a file's extension. New files get that file's own, unless its list
// lacks the present one, and so is not a later list of the same store.
func (ks *Keys) unlock(file string, e *extension) error {
	plain, err := newAEAD(ks.user, e.salt, keyListContext).Open(nil, nil, e.sealedKeys, nil)
	if err != nil {
		return fmt.Errorf("%w: it does not open %s", ErrKey, file)
	}
	var list dataKeyList
	if err := ParseFields(plain, "a list of data keys", list.fields); err != nil {
		return Locate(file, HeaderBytes, err)
	}
	for _, key := range list {
		if len(key.secret) == KeyBytes && ks.secret(key.id) == nil {
			ks.known = append(ks.known, key)
		}
	}
	later := ks.current == 0 || slices.ContainsFunc(list, func(k dataKey) bool { return k.id == ks.current })
	if later && ks.secret(e.dataKey) != nil {
		ks.current = e.dataKey
	}
	return nil
}
