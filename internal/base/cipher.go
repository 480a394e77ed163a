package base

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"sync"
)

// In an encrypted file an extension follows the header, little-endian:
//
//	size  field
//	4     length n
//	n     the Fields of an extension
//	4     checksum of the rest
//
// The file's key is HKDF-SHA-256 of the data key, with the salt, and with the header and the
// extension as its context. So a change to either fails everything that is sealed in the file.
const (
	ExtensionLengthBytes   = 4
	extensionChecksumBytes = 4
	maxExtensionBytes      = 64 << 20
)

type extension struct {
	salt       []byte
	dataKey    Identity
	sealedKeys []byte // every data key, under the user's key; only in a kind that carries keys
}

func (e *extension) fields(f *Fields) {
	f.Bytes(1, &e.salt)
	IntField(f, 2, &e.dataKey)
	f.Bytes(3, &e.sealedKeys)
}

// carriesKeys reports whether the user's key alone opens a file of this kind. The others
// outlive that key, so they depend on a file that does.
func (k FileKind) carriesKeys() bool { return k != TableFile && k != LogFile && k != ValueFile }

// ExtensionBytes returns the size of the extension that starts with these ExtensionLengthBytes.
func ExtensionBytes(start []byte) int {
	return ExtensionLengthBytes + int(min(binary.LittleEndian.Uint32(start), maxExtensionBytes)) + extensionChecksumBytes
}

// CheckExtension reports whether the whole extension that starts src passes its checksum.
func (id Identity) CheckExtension(src []byte) bool {
	end := ExtensionBytes(src) - extensionChecksumBytes
	return binary.LittleEndian.Uint32(src[end:]) == id.Checksum(HeaderBytes, src[:end])
}

// Cipher encrypts and authenticates the parts of one file. A nil *Cipher is that of a plain file,
// and passes bytes through. It is safe for concurrent use.
type Cipher struct {
	aead        cipher.AEAD
	dataKey     Identity
	headerBytes int
}

// SealBytes is what encryption adds to each part: a random nonce before it, and a tag after.
const SealBytes = 12 + 16

// newAEAD uses the one form of GCM that FIPS 140 allows. No key nears its limit of 2^32
// messages, since each file has its own.
func newAEAD(secret, salt []byte, context string) cipher.AEAD {
	key := must(hkdf.Key(sha256.New, secret, salt, context, KeyBytes))
	return must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(key))))
}

// must is for calls that fail only on a key of the wrong size.
func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func newCipher(secret []byte, e *extension, header []byte) *Cipher {
	return &Cipher{newAEAD(secret, e.salt, string(header)), e.dataKey, len(header)}
}

// Begin returns the bytes that start a new file, and its cipher.
func (ks *Keys) Begin(kind FileKind, h Header) ([]byte, *Cipher) {
	h.Encrypted = ks != nil
	header := kind.AppendHeader(nil, h)
	if ks == nil {
		return header, nil
	}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if ks.current == 0 {
		ks.current = ks.draw()
	}
	e := &extension{salt: randomKey(), dataKey: ks.current}
	if kind.carriesKeys() {
		e.sealedKeys = ks.sealList(e.salt)
	}
	fields := AppendFields(nil, e.fields)
	header = append(binary.LittleEndian.AppendUint32(header, uint32(len(fields))), fields...)
	header = binary.LittleEndian.AppendUint32(header, h.Identity.Checksum(HeaderBytes, header[HeaderBytes:]))
	return header, newCipher(ks.secret(e.dataKey), e, header)
}

// Open is the inverse of Begin, for the named file that starts with src. A kind that carries keys
// gives ErrKey or teaches them to ks. Any other is damaged if it does not fit what ks has learned.
func (ks *Keys) Open(kind FileKind, file string, src []byte) (Header, *Cipher, error) {
	h, err := kind.ParseHeader(file, src)
	if err != nil || !h.Encrypted && ks == nil {
		return h, nil, err
	}
	if err := ks.Check(file, h); err != nil {
		if !kind.carriesKeys() {
			err = Corrupt(file, 0, "the file is not encrypted as its store is")
		}
		return h, nil, err
	}
	e, header, err := parseExtension(h.Identity, src)
	if err != nil {
		return h, nil, Locate(file, HeaderBytes, err)
	}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if kind.carriesKeys() && ks.secret(e.dataKey) == nil {
		if err := ks.unlock(file, e); err != nil {
			return h, nil, err
		}
	}
	secret := ks.secret(e.dataKey)
	if secret == nil {
		return h, nil, Corrupt(file, HeaderBytes, "the file's data key is not one of its store's")
	}
	return h, newCipher(secret, e, header), nil
}

// Check returns ErrKey if there is no key for an encrypted file, or one for a plain file.
func (ks *Keys) Check(file string, h Header) error {
	switch {
	case h.Encrypted && ks == nil:
		return fmt.Errorf("%w: none was given, and %s is encrypted", ErrKey, file)
	case !h.Encrypted && ks != nil:
		return fmt.Errorf("%w: one was given, and %s is not encrypted", ErrKey, file)
	}
	return nil
}

// parseExtension also returns the start of src, up to the extension's end.
func parseExtension(id Identity, src []byte) (e *extension, header []byte, err error) {
	rest := src[HeaderBytes:]
	if len(rest) < ExtensionLengthBytes || len(rest) < ExtensionBytes(rest) || !id.CheckExtension(rest) {
		return nil, nil, ErrMalformed
	}
	end := ExtensionBytes(rest) - extensionChecksumBytes
	e = new(extension)
	if err = ParseFields(rest[ExtensionLengthBytes:end], "a header's extension", e.fields); err == nil && len(e.salt) != KeyBytes {
		err = ErrMalformed
	}
	return e, src[:HeaderBytes+end+extensionChecksumBytes], err
}

// HeaderBytes returns the size of the file's header, with its extension.
func (c *Cipher) HeaderBytes() int {
	if c == nil {
		return HeaderBytes
	}
	return c.headerBytes
}

// Overhead returns how many bytes Seal adds.
func (c *Cipher) Overhead() int {
	if c == nil {
		return 0
	}
	return SealBytes
}

// DataKey names the key that the file's own is derived from, or is 0.
func (c *Cipher) DataKey() Identity {
	if c == nil {
		return 0
	}
	return c.dataKey
}

// Seal appends a part of the file that belongs at offset. label is what the file has in clear
// about the part, such as its kind. plain may be the start of dst's spare room, or else outside it.
func (c *Cipher) Seal(dst []byte, offset int64, label, plain []byte) []byte {
	if c == nil {
		return append(dst, plain...)
	}
	place := placeOf(offset, label)
	dst = c.aead.Seal(dst, nil, plain, *place)
	places.Put(place)
	return dst
}

// Open is the inverse of Seal. It fails if a byte, the offset, the label or the file is another.
// The result goes in room, which may be nil or sealed itself. A plain file's is just sealed.
func (c *Cipher) Open(room []byte, offset int64, label, sealed []byte) (plain []byte, ok bool) {
	if c == nil {
		return sealed, true
	}
	return c.open(room, offset, label, sealed)
}

func (c *Cipher) open(room []byte, offset int64, label, sealed []byte) ([]byte, bool) {
	place := placeOf(offset, label)
	plain, err := c.aead.Open(room[:0], nil, sealed, *place)
	places.Put(place)
	return plain, err == nil
}

// Altered is the reason for a part that Open refuses.
const Altered = "authentication failed: the bytes have been altered or moved"

// places holds buffers for authenticated data, which an interface's method would move to the heap.
var places = sync.Pool{New: func() any { return new([]byte) }}

func placeOf(offset int64, label []byte) *[]byte {
	place := places.Get().(*[]byte)
	*place = append(binary.LittleEndian.AppendUint64((*place)[:0], uint64(offset)), label...)
	return place
}
