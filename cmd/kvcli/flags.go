package main

import (
	"encoding"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
	charset "golang.org/x/text/encoding"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/glob"
	"github.com/siftkv/sift/internal/userinput"
)

// options holds the flags of every command. A zero field was not given.
type options struct {
	json, help bool

	version, readOnly, escapes bool
	memoryBytes, memtableBytes int64
	keyFile                    string

	prefix, from, to  string
	reverse, keysOnly bool
	limit             int64
	all, dryRun       bool
	match             *glob.Pattern

	long, hex, pretty, full bool
	null, values            bool

	ttl             time.Duration
	file            string
	tables, entries bool
	probes          int64
	stored          sift.StoredOptions
	format          string
	rate            float64
	force           bool
	keyFields       []string
	encoding        charset.Encoding
	gzip, partial   bool
	after           *sift.Position
	follow, verify  bool
	at, before      time.Time
	lastWins        bool
	newKeyFile      string
	decrypt         bool
}

// commonFlags go with any command, and processFlags only on kvcli's own command line.
var (
	commonFlags  = []string{"json", "help"}
	processFlags = []string{"key-file", "read-only", "escapes", "memory", "memtable", "version"}
)

func isProcessFlag(name string) bool { return slices.Contains(processFlags, name) }

// defineFlags binds every flag to its field of o. Back quotes mark a value's name.
func defineFlags(o *options) *pflag.FlagSet {
	f := pflag.NewFlagSet("kvcli", pflag.ContinueOnError)
	f.BoolVar(&o.json, "json", false, "print JSON")
	f.BoolVar(&o.help, "help", false, "describe the command")
	f.BoolVar(&o.version, "version", false, "print the version")
	f.StringVar(&o.keyFile, "key-file", "", "take the encryption key from `FILE`; or set "+keyVariable)
	f.BoolVar(&o.readOnly, "read-only", false, "never lock or change the store")
	f.BoolVar(&o.escapes, "escapes", false, `resolve escapes such as \x00 in these arguments`)
	f.Func("memory", "the store's memory budget, a `SIZE` such as 64MiB", into(&o.memoryBytes, parseSize))
	f.Func("memtable", "the `SIZE` at which a memtable is flushed", into(&o.memtableBytes, parseSize))

	f.StringVar(&o.prefix, "prefix", "", "keys start with `PREFIX`")
	f.StringVar(&o.from, "from", "", "start at `KEY`")
	f.StringVar(&o.to, "to", "", "end before `KEY`")
	f.BoolVar(&o.reverse, "reverse", false, "go from the last key to the first")
	f.BoolVar(&o.keysOnly, "keys-only", false, "leave the values out")
	f.Func("limit", "stop after `N` keys or rows", into(&o.limit, parseCount))
	f.BoolVar(&o.all, "all", false, "every key: delrange takes no bound, and scan makes no pages")
	f.BoolVar(&o.dryRun, "dry-run", false, "only say what would be deleted")
	f.Func("match", "keys fit `PATTERN`, in which *, ? and [a-z] are wildcards", into(&o.match, glob.Compile))

	f.BoolVar(&o.long, "long", false, "start each line with the value's size and the expiry")
	f.BoolVar(&o.hex, "hex", false, "print bytes in hexadecimal")
	f.BoolVar(&o.pretty, "pretty", false, "indent values that are JSON")
	f.BoolVar(&o.full, "full", false, "do not cut long values short on a terminal")
	f.BoolVar(&o.null, "null", false, "raw keys, each ended by a NUL byte, as for xargs -0")
	f.BoolVar(&o.values, "values", false, "with --null, follow each key with its value")

	f.Func("ttl", "expire after a `DURATION` such as 90s, 1h30m or 1d12h", into(&o.ttl, userinput.Duration))
	f.StringVar(&o.file, "file", "", "read the value, or the keys to delete, from `FILE`; - is standard input")
	f.BoolVar(&o.tables, "tables", false, "list each run's tables")
	f.BoolVar(&o.entries, "entries", false, "list the keys and values too")
	f.Func("probes", "ask each filter about `N` keys", into(&o.probes, parseCount))
	f.StringVar(&o.format, "format", "", "the file's `FORMAT`")
	f.Func("rate", "the false-positive `RATE` (default 0.01)", into(&o.rate, parseRate))
	f.BoolVar(&o.force, "force", false, "go ahead without asking, even if that overwrites something")
	f.Func("key", "store whole rows under this `FIELD`; a.b is nested, and a,b joins two with a colon", o.addKeyFields)
	f.Func("encoding", "the text's `ENCODING`, such as windows-1252, if not UTF-8 or UTF-16", into(&o.encoding, parseEncoding))
	f.BoolVar(&o.gzip, "gzip", false, "compress, as for a name that ends in .gz")
	f.BoolVar(&o.partial, "partial", false, "take an export that lacks its last row")
	f.BoolVar(&o.lastWins, "last-wins", false, "let a line replace an earlier one with the same --key")
	f.StringVar(&o.newKeyFile, "new-key-file", "", "take the new encryption key from `FILE`")
	f.BoolVar(&o.decrypt, "decrypt", false, "leave the copy unencrypted")

	f.Func("after", "start after `POSITION`, and not at the present", into(&o.after, parsePosition))
	f.Func("history", "keep `SIZE` of the latest writes for watch and replicas; 0 is off", into(&o.stored.HistoryBytes, parseHistory))
	f.BoolVar(&o.follow, "follow", false, "go on sending changes")
	f.BoolVar(&o.verify, "verify", false, "read every backup, and look for damage")
	f.Func("at", "the `TIME` to go back to: 2030-01-02T15:04, or how long ago, as in 15m", into(&o.at, userinput.Moment))
	f.Func("before", "the oldest `TIME` to keep: 2030-01-02, how long ago, as in 30d, or now", into(&o.before, userinput.Moment))

	f.Func("filter", "the filters' `KIND`: bloom, ribbon or none", intoText(&o.stored.Filter.Kind))
	f.Func("bits-per-key", "the filter budget in `BITS`, averaged over the store", into(&o.stored.Filter.BitsPerKey, parsePositive))
	f.Func("prefix-bytes", "also filter on keys' first `N` bytes; 0 is off", into(&o.stored.Filter.PrefixBytes, parsePrefixBytes))
	f.Func("compaction", "the `STRATEGY`: adaptive, leveled or tiered", intoText(&o.stored.Compaction))
	f.Func("compression", "the `CODEC`: snappy or none", intoText(&o.stored.Compression))
	return f
}

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

func intoText(field encoding.TextUnmarshaler) func(string) error {
	return func(text string) error { return field.UnmarshalText([]byte(text)) }
}

func parseCount(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 {
		return 0, errors.New("want a whole number from 1")
	}
	return n, nil
}

func parsePositive(text string) (float64, error) {
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || !(x > 0) || math.IsInf(x, 0) {
		return 0, errors.New("want a number above 0")
	}
	return x, nil
}

func parseRate(text string) (float64, error) {
	rate, err := parsePositive(text)
	if err != nil || rate >= 1 {
		return 0, errors.New("want a rate between 0 and 1, such as 0.01")
	}
	return rate, nil
}

func parseSize(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt64 {
		return 0, errors.New("want a size such as 64MiB")
	}
	return int64(n), nil
}

func parseHistory(text string) (int64, error) {
	if text == "0" || text == "off" {
		return -1, nil // to the library, 0 keeps the present size
	}
	return parseSize(text)
}

func parsePrefixBytes(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < -1 {
		return 0, errors.New("want a length, or 0 for none")
	}
	if n == 0 {
		return -1, nil // to the library, 0 keeps the present length
	}
	return n, nil
}
