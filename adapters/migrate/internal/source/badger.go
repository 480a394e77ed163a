package source

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2"
	"github.com/dgraph-io/ristretto/v2/z"
)

var badgerEngine = engine{"Badger", openBadger}

const (
	badgerFormat         = 8 // of Badger 3 and 4
	badgerLogHeaderBytes = 20
	badgerCacheBytes     = 16 << 20
)

// unfinishedLog matches the error with which Badger, when read-only, says where a log's last commit ends.
var unfinishedLog = regexp.MustCompile(`(?s)while opening fid: (\d+).*end offset: (\d+) < size`)

func openBadger(ctx context.Context, s *Store, shadow string) (Walk, io.Closer, error) {
	// A crash can leave a log with no header, which Badger would try to write.
	linked, err := s.shade(shadow, "*.vlog", func(file fs.FileInfo) bool {
		return file.Size() > badgerLogHeaderBytes || !matches("*.mem", file.Name()) && !matches("*.vlog", file.Name())
	})
	if err != nil {
		return nil, nil, err
	}
	options := badger.DefaultOptions(shadow).WithReadOnly(true).WithEncryptionKey(s.BadgerKey).WithLogger(nil).WithMetricsEnabled(false)
	options.VerifyValueChecksum, options.BlockCacheSize = true, badgerCacheBytes
	options.MaxLevels = 64 // The store does not say how many it was given.
	if s.BadgerKey != nil {
		options.IndexCacheSize = 16 * badgerCacheBytes
	}
	for _, file := range linked {
		if matches("*.mem", file.Name()) {
			options.MemTableSize = max(options.MemTableSize, file.Size()) // Each log must fit one.
		}
	}
	if err := checkBadger(ctx, &options); err != nil {
		return nil, nil, err
	}
	for {
		log := new(badgerLog)
		db, err := badger.OpenManaged(options.WithLogger(log)) // which reads an unmanaged store too
		if err == nil {
			return badgerWalk{db: db, log: log, userMeta: s.UserMeta}.run, db, nil
		}
		// Recovery would cut the log there. Give Badger such a copy in place of the link.
		found := unfinishedLog.FindStringSubmatch(err.Error())
		if found == nil {
			return nil, nil, err
		}
		name := fmt.Sprintf("%05s.mem", found[1])
		end, _ := strconv.ParseInt(found[2], 10, 64) // It matched digits.
		if err = os.Remove(filepath.Join(shadow, name)); err == nil && end > badgerLogHeaderBytes {
			err = copyStart(s.path(name), filepath.Join(shadow, name), end)
		}
		if err != nil {
			return nil, nil, err
		}
	}
}

// checkBadger checks the format, the key and every table, and sets the program's own magic number.
// Badger's iterators take a damaged block for the end of its table, and its VerifyChecksum can end the process.
func checkBadger(ctx context.Context, options *badger.Options) error {
	file, err := os.Open(filepath.Join(options.Dir, badger.ManifestFilename))
	if err != nil {
		return err
	}
	defer file.Close()
	var header [8]byte
	if _, err := file.ReadAt(header[:], 0); err != nil || string(header[:4]) != "Bdgr" {
		return errors.New("its MANIFEST is damaged, or not Badger's")
	} else if format := binary.BigEndian.Uint16(header[6:]); format < badgerFormat {
		return errors.New("Badger 1 or 2 wrote it; run that version's `badger backup` and then Badger 4's `badger restore`, and migrate the result") //nolint:staticcheck // a name
	}
	options.ExternalMagicVersion = binary.BigEndian.Uint16(header[4:])
	manifest, _, err := badger.ReplayManifestFile(file, options.ExternalMagicVersion, *options)
	if err != nil {
		return err
	}
	keys, err := badger.OpenKeyRegistry(badger.KeyRegistryOptions{Dir: options.Dir, ReadOnly: true, EncryptionKey: options.EncryptionKey})
	if errors.Is(err, badger.ErrEncryptionKeyMismatch) && options.EncryptionKey == nil {
		return errors.New("it is encrypted; give its key with --badger-key-file")
	} else if err != nil {
		return fmt.Errorf("the key of --badger-key-file, or its KEYREGISTRY: %w", err)
	}
	indexes, err := ristretto.NewCache(&ristretto.Config[uint64, *fb.TableIndex]{NumCounters: 1 << 10, MaxCost: 16 * badgerCacheBytes, BufferItems: 64})
	if err != nil {
		return err
	}
	defer indexes.Close()
	for id, t := range manifest.Tables {
		key, err := keys.DataKey(t.KeyID)
		if err == nil {
			err = checkBadgerTable(table.NewFilename(id, options.Dir), table.Options{
				ReadOnly: true, BlockSize: options.BlockSize, Compression: t.Compression, DataKey: key, IndexCache: indexes})
		}
		if err != nil {
			return fmt.Errorf("the table %s: %w", table.IDToFilename(id), err)
		} else if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

func checkBadgerTable(path string, options table.Options) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("it is damaged")
		}
	}()
	file, err := z.OpenMmapFile(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	t, err := table.OpenTable(file, options)
	if err != nil {
		return err // It may have closed the file.
	}
	defer t.Close(-1)
	return t.VerifyChecksum()
}
