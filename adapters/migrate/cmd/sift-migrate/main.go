// Sift-migrate copies a Pebble, Badger, goleveldb or bbolt store into a new sift store, and then
// compares the two. It never changes the source. Run it with --help for its flags.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/adapters/migrate/internal/source"
	"github.com/siftkv/sift/internal/userinput"
)

const usage = `usage: sift-migrate SOURCE DIR [FLAGS]

Copies a Pebble, Badger, goleveldb or bbolt store into a new sift store in DIR, which must be
missing or empty, and compares the two. SOURCE is a directory or a bbolt file, and is never changed.

`

// The exit codes and the variables are kvcli's.
const (
	exitUsage, exitLocked, exitOther = 2, 3, 5
	keyVariable, keyFileVariable     = "KVCLI_KEY", "KVCLI_KEY_FILE"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // A second signal kills.
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	m := migration{progress: stderr}
	help, err := m.parse(args)
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Fprint(stdout, help)
		return 0
	} else if err != nil {
		fmt.Fprintf(stderr, "sift-migrate: %s\n\n%s", printable(err.Error()), help)
		return exitUsage
	}
	report, err := m.run(ctx)
	if err == nil {
		for _, line := range report {
			fmt.Fprintln(stdout, printable(line))
		}
		return 0
	} else if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	fmt.Fprintln(stderr, printable(fmt.Sprintf("sift-migrate: cannot migrate %s: %v", m.from, err)))
	if errors.Is(err, source.ErrInUse) || errors.Is(err, sift.ErrLocked) {
		return exitLocked
	}
	return exitOther
}

func (m *migration) parse(args []string) (help string, err error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	keyFile := flags.String("key-file", "", "encrypt the new store with the key in `FILE` (or "+keyFileVariable+", or "+keyVariable+")")
	flags.StringArrayVar(&m.options.LogDirs, "log-dir", nil, "the `DIR` that was Pebble's WALDir or Badger's ValueDir; may be repeated")
	badgerKeyFile := flags.String("badger-key-file", "", "Badger's EncryptionKey, as the raw bytes of `FILE`")
	flags.BoolVar(&m.options.UserMeta, "user-meta", false, "put Badger's UserMeta byte before every value")
	flags.StringVar(&m.options.Separator, "separator", "/", "the `TEXT` between the names of nested bbolt buckets")
	help = usage + flags.FlagUsages()
	if err := flags.Parse(args); err != nil {
		return help, err
	}
	if m.from, m.to = flags.Arg(0), flags.Arg(1); flags.NArg() != 2 || m.from == "" || m.to == "" {
		return help, errors.New("name the old store and a directory for the new one")
	}

	// An empty variable is an error, or a failed lookup would make a plain store.
	text, hasText := os.LookupEnv(keyVariable)
	path, hasPath := os.LookupEnv(keyFileVariable)
	switch {
	case flags.Changed("key-file"):
		m.key, err = userinput.ReadKey(*keyFile)
	case hasText && hasPath:
		err = fmt.Errorf("set %s or %s, not both", keyVariable, keyFileVariable)
	case hasPath:
		m.key, err = userinput.ReadKey(path)
	case hasText:
		if m.key = userinput.DecodeKey(text); m.key == nil {
			err = fmt.Errorf("%s must be %s", keyVariable, userinput.KeyForms)
		}
	}
	if err == nil && flags.Changed("badger-key-file") {
		if m.key == nil {
			return help, errors.New("the copy of an encrypted store must be encrypted too, so give --key-file")
		}
		m.options.BadgerKey, err = os.ReadFile(*badgerKeyFile)
		if failed, ok := errors.AsType[*os.PathError](err); ok { // The name may be a key, given by mistake.
			err = fmt.Errorf("--badger-key-file: %w", failed.Err)
		}
	}
	return help, err
}

// printable escapes whatever a terminal would not simply show.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
