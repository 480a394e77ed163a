package main

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

// A command is a row of the table that drives parsing, help and completion in all modes.
type command struct {
	name string
	// params names the arguments: [X] is optional, and X... repeats. Completion knows
	// KEY, FILE, DST, REPO and COMMAND.
	params  []string
	flags   []string
	formats []string // what --format takes
	summary string
	detail  string
	example string
	run     func(*session, *call) error

	worksInBatch       bool
	worksInFailedBatch bool
	needsNoStore       bool
}

type commandGroup struct {
	title    string
	commands []*command
}

// commandTable is set by init, because help is both in it and reads it.
var commandTable []commandGroup

func init() {
	commandTable = []commandGroup{
		{"Data", dataCommands},
		{"Insight", insightCommands},
		{"Care", careCommands},
		{"Backups", backupCommands},
		{"Moving data", transferCommands},
		{"Shell", []*command{{
			name: "help", params: []string{"[COMMAND]"}, run: (*session).help, worksInBatch: true, worksInFailedBatch: true, needsNoStore: true,
			summary: "list the commands, or describe one",
			example: "help scan",
		}, {
			name: "exit", run: func(s *session, _ *call) error { return s.exit() }, worksInBatch: true, worksInFailedBatch: true,
			summary: "leave the shell, or end a script",
			example: "exit",
		}}},
	}
}

func rangeFlags(more ...string) []string { return append([]string{"prefix", "from", "to"}, more...) }

var dataCommands = []*command{{
	name: "put", params: []string{"KEY", "[VALUE]"}, flags: []string{"ttl", "file"}, run: (*session).put, worksInBatch: true,
	summary: "store a value",
	detail:  "Without --ttl, any expiry that the key had is cleared.",
	example: `put session:7 "Ada Lovelace" --ttl 1h`,
}, {
	name: "get", params: []string{"KEY"}, flags: []string{"hex", "pretty", "full"}, run: (*session).get, worksInBatch: true,
	summary: "print a value",
	detail:  "A terminal gets it quoted, and cut short if it is very long. A pipe gets the exact bytes, and a newline too in a script.",
	example: "get session:7",
}, {
	name: "ttl", params: []string{"KEY"}, run: (*session).ttl, worksInBatch: true,
	summary: "print how long a key has left",
	example: "ttl session:7",
}, {
	name: "expire", params: []string{"KEY", "DURATION"}, run: (*session).expire, worksInBatch: true,
	summary: "set how long a key has left",
	detail:  "DURATION is such as 90s, 1h30m or 1d12h, or never.",
	example: "expire session:7 30m",
}, {
	name: "add", params: []string{"KEY", "N"}, run: (*session).add, worksInBatch: true,
	summary: "add to a counter, and print the sum",
	detail:  "A counter is a value in decimal. N may be negative. An absent key counts as 0, and an expiry is kept.",
	example: "add visits 1",
}, {
	name: "rename", params: []string{"KEY", "NEW"}, flags: []string{"force"}, run: (*session).rename, worksInBatch: true,
	summary: "move a value and its expiry to another key",
	example: "rename session:7 session:8",
}, {
	name: "edit", params: []string{"KEY"}, flags: []string{"force"}, run: (*session).edit,
	summary: "change a value in $EDITOR",
	detail:  "The key keeps its expiry. Nothing is saved if it changed meanwhile. A value that is encrypted or not text needs --force.",
	example: "edit user:1",
}, {
	name: "del", params: []string{"[KEY...]"}, flags: []string{"file", "null"}, run: (*session).del, worksInBatch: true,
	summary: "delete keys, and say how many there were",
	detail:  "They go together or not at all. An absent key is no error. --file takes what scan --keys-only or scan --null lists.",
	example: "del session:7 session:8",
}, {
	name: "scan", run: (*session).scan, worksInBatch: true,
	flags:   rangeFlags("match", "reverse", "limit", "all", "keys-only", "long", "hex", "pretty", "full", "null", "values"),
	summary: "list keys and values in order",
	detail:  "A terminal gets long values cut short. The shell shows a page at a time, unless there is a --limit or --all.",
	example: "scan --match sample:*7 --long --limit 10",
}, {
	name: "more", run: (*session).more, worksInBatch: true,
	summary: "show the next page of the shell's last scan",
	example: "more",
}, {
	name: "count", flags: rangeFlags("match", "reverse", "limit", "keys-only"), run: (*session).count, worksInBatch: true,
	summary: "count what scan would list",
	example: "count --from a --to n",
}, {
	name: "delrange", params: []string{"[FROM]", "[TO]"}, flags: rangeFlags("all", "dry-run", "force"), run: (*session).delrange, worksInBatch: true,
	summary: "delete a range of keys",
	detail:  "FROM is included and TO is not. No bound may be empty, so that an unset variable cannot wipe a store. At a terminal --all asks first, unless there is --force.",
	example: "delrange --prefix session: --dry-run",
}, {
	name: "begin", run: (*session).begin,
	summary: "start an atomic batch",
	detail:  "Reads see the batch's writes. The store gets them at commit, all or none. If a line fails, it gets none.",
	example: "begin",
}, {
	name: "commit", run: (*session).commit, worksInBatch: true, worksInFailedBatch: true,
	summary: "apply the batch",
	example: "commit",
}, {
	name: "rollback", run: (*session).rollback, worksInBatch: true, worksInFailedBatch: true,
	summary: "drop the batch",
	example: "rollback",
}}

var insightCommands = []*command{{
	name: "fill", params: []string{"N"}, flags: []string{"prefix"}, run: (*session).fill,
	summary: "write N sample keys",
	detail:  "The keys are sample:1 to sample:N. They land in several runs, so that explain has filters to show.",
	example: "fill 100000",
}, {
	name: "du", params: []string{"[PREFIX]"}, flags: []string{"limit"}, run: (*session).du,
	summary: "show the largest prefixes, with their keys and bytes",
	detail:  "A prefix ends at the next : or /. Figures with ~ are estimates, and so are sizes.",
	example: "du sample:",
}, {
	name: "explain", params: []string{"KEY"}, run: (*session).explain,
	summary: "draw a read's way through memtables, filters and tables",
	example: "explain sample:42",
}, {
	name: "tree", flags: []string{"tables"}, run: (*session).tree,
	summary: "draw the sorted runs and their sizes",
	example: "tree --tables",
}, {
	name: "stats", run: (*session).stats,
	summary: "print sizes, filter figures and counters",
	detail:  "Counters cover this process only, so they say most in the shell or a script.",
	example: "stats",
}, {
	name: "filters", flags: []string{"probes"}, run: (*session).filters,
	summary: "measure each filter's false positives against its design",
	detail:  "It asks each filter about random absent keys within its table's range.",
	example: "filters --probes 20000",
}, {
	name: "watch", flags: rangeFlags("after", "limit"), run: (*session).watch,
	summary: "print writes as they are committed",
	detail:  "It needs config --history. Each line starts with a position that --after resumes from. --limit counts batches.",
	example: "watch --prefix user:",
}, {
	name: "inspect", params: []string{"FILE"}, flags: []string{"entries"}, run: (*session).inspect, needsNoStore: true,
	summary: "decode a table, value file, log or manifest",
	detail:  "FILE is a path, or a name in the store's directory. The store is not opened, so it may be damaged.",
	example: "inspect sift-1798894888123456.sst --entries",
}}

var careCommands = []*command{{
	name: "flush", run: (*session).flush,
	summary: "write the memtable to a table",
	example: "flush",
}, {
	name: "compact", flags: rangeFlags(), run: (*session).compact,
	summary: "merge into one run, and drop dead data",
	example: "compact --prefix sample:",
}, {
	name: "verify", run: (*session).verify,
	summary: "check every checksum, key order and filter",
	detail:  "It lists every damaged file.",
	example: "verify",
}, {
	name: "repair", params: []string{"DST"}, run: (*session).repair,
	summary: "copy what can be saved to a new store",
	detail:  "The damaged store is left as it is. Key ranges that may be missing or stale are listed, and make the exit code 4.",
	example: "repair rescued",
}, {
	name: "checkpoint", params: []string{"DST"}, run: (*session).checkpoint,
	summary: "make a consistent copy, even beside a running service",
	detail:  "On one disk the copy shares its bytes with the store. For a backup, use the backup command.",
	example: "checkpoint staging",
}, {
	name: "copy", params: []string{"DST"}, flags: []string{"new-key-file", "decrypt"}, run: (*session).copy,
	summary: "rewrite the live entries as a new store; also encrypts or decrypts",
	detail:  "The copy shares no file with the store. Without a flag it has the store's key, if any.",
	example: "copy encrypted --new-key-file store.key",
}, {
	name: "rekey", flags: []string{"new-key-file"}, run: (*session).rekey,
	summary: "change the encryption key",
	detail:  "It rewrites no data. If the old key may have leaked, run compact afterwards.",
	example: "rekey --new-key-file new.key",
}, {
	name: "config", flags: []string{"filter", "bits-per-key", "prefix-bytes", "compaction", "compression", "history"}, run: (*session).config,
	summary: "show or change the options that the store remembers",
	detail:  "A change applies to tables written from then on.",
	example: "config --filter ribbon --bits-per-key 12",
}, {
	name: "bloom", params: []string{"FILE"}, flags: rangeFlags("format", "rate", "force"), formats: filterFormats, run: (*session).bloom,
	summary: "write a Bloom filter of the keys",
	detail:  "Go reads it with filter.Read. Java reads --format guava with BloomFilter.readFrom.",
	example: "bloom keys.bloom --format guava --rate 0.001",
}}

var transferCommands = []*command{{
	name: "export", params: []string{"[FILE]"}, flags: rangeFlags("match", "format", "gzip", "force"), formats: transferFormats, run: (*session).export,
	summary: "write JSON Lines, CSV or TSV, to standard output by default",
	detail:  "The name decides the format, as in keys.csv.gz, and any other is JSON Lines. Binary data and expiry survive an import.",
	example: "export samples.jsonl --prefix sample:",
}, {
	name: "import", params: []string{"FILE"}, flags: []string{"key", "prefix", "last-wins", "format", "encoding", "partial"}, formats: transferFormats, run: (*session).importFile,
	summary: "load JSON Lines, CSV or TSV, gzipped or not; FILE - is standard input",
	detail:  "It reads what export writes or, with --key, any objects or rows. It stores every line or none: a bad line fails it, and so does a --key field that repeats.",
	example: "import users.csv --key team,id --prefix user:",
}}

// synonyms are what other shells call our commands.
var synonyms = map[string]string{
	"set": "put", "insert": "put", "delete": "del", "rm": "del", "remove": "del", "keys": "scan", "ls": "scan",
	"list": "scan", "select": "scan", "info": "stats", "status": "stats", "save": "backup", "dump": "export",
	"load": "import", "multi": "begin", "exec": "commit", "abort": "rollback", "check": "verify", "?": "help", "-h": "help", "q": "exit",
	"mv": "rename", "move": "rename", "persist": "expire", "next": "more",
}

func commandNames() (names []string) {
	for _, group := range commandTable {
		for _, cmd := range group.commands {
			names = append(names, cmd.name)
		}
	}
	return names
}

func findCommand(name string) *command {
	if name == "quit" {
		name = "exit"
	}
	for _, group := range commandTable {
		if i := slices.IndexFunc(group.commands, func(c *command) bool { return c.name == name }); i >= 0 {
			return group.commands[i]
		}
	}
	return nil
}

// lookUp finds a command in any letter case, or suggests one.
func lookUp(typed string) (*command, error) {
	name := strings.ToLower(typed)
	if cmd := findCommand(name); cmd != nil {
		return cmd, nil
	}
	guess := guessCommand(name)
	if guess == "" {
		return nil, usagef("unknown command %s; help lists them", brief([]byte(typed)))
	}
	return nil, usagef("unknown command %s; did you mean %s?", words.Quote([]byte(typed)), guess)
}

// guessCommand returns the command that a name in lower case most likely means, or "".
func guessCommand(name string) string { return cmp.Or(synonyms[name], closest(name, commandNames())) }

// closest returns the name that typed most likely meant, or "" if none is near.
func closest(typed string, names []string) (best string) {
	letters := func(s string) []byte { return slices.Sorted(slices.Values([]byte(s))) }
	bestDistance := min(2, len(typed)/2) + 1
	for _, name := range names {
		distance := levenshtein.ComputeDistance(typed, name)
		// Swapped letters and abbreviations are one slip, however many edits they take.
		if slices.Equal(letters(typed), letters(name)) || strings.HasPrefix(name, typed) {
			distance = min(distance, 1)
		}
		if distance < bestDistance {
			best, bestDistance = name, distance
		}
	}
	return best
}

func (c *command) usage() string { return strings.Join(append([]string{c.name}, c.params...), " ") }

// arity returns how few and how many arguments c takes.
func (c *command) arity() (least, most int) {
	for _, param := range c.params {
		if !strings.HasPrefix(param, "[") {
			least++
		}
		if strings.Contains(param, "...") {
			return least, math.MaxInt
		}
	}
	return least, len(c.params)
}
