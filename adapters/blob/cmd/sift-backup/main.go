// Sift-backup backs up a sift store to S3, Google Cloud Storage or Azure, and restores it. Run it with no
// arguments for its commands. The build tags nogcs and noazure leave those two out.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	_ "gocloud.dev/blob/s3blob"

	"github.com/siftkv/sift"
	siftblob "github.com/siftkv/sift/adapters/blob"
	"github.com/siftkv/sift/backup"
	"github.com/siftkv/sift/internal/userinput"
)

const usage = `sift-backup follow DIR URL               save, then send each change within a second
sift-backup save DIR URL                 send what the repo lacks
sift-backup restore DIR URL [--at TIME]  make a store in DIR
sift-backup prune URL --before TIME      keep that time and all later ones
sift-backup list URL
sift-backup verify URL

URL is s3://BUCKET/FOLDER?region=REGION, gs://BUCKET/FOLDER or azblob://CONTAINER/FOLDER.
TIME is 2030-01-02T15:04:05Z, how long ago as in 90m or 7d, or now.
--key-file FILE gives an encrypted store's key.
`

// The exit codes are kvcli's.
const exitUsage, exitCorrupt, exitOther = 2, 4, 5

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills.
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// job is a parsed command line.
type job struct {
	command, dir, url string
	at                time.Time
	repo              backup.Repo
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	j, err := parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(stdout, usage)
		return 0
	} else if err != nil {
		fmt.Fprintf(stderr, "sift-backup: %v\n\n%s", err, usage)
		return exitUsage
	}
	logger := slog.New(slog.NewTextHandler(stderr, nil)) // which escapes whatever a server says
	if err = j.run(ctx, stdout, logger); err == nil {
		return 0
	}
	if logger.Error("sift-backup: "+j.command+" failed", "error", err); errors.Is(err, sift.ErrCorrupt) {
		return exitCorrupt
	}
	return exitOther
}

func parse(args []string) (j job, err error) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("key-file", "", func(path string) (err error) {
		j.repo.Key, err = userinput.ReadKey(path)
		return err
	})
	for name, command := range map[string]string{"at": "restore", "before": "prune"} {
		if slices.Contains(args, command) {
			flags.Func(name, "", func(text string) (err error) {
				j.at, err = userinput.Moment(text)
				return err
			})
		}
	}
	var words []string
	for err = flags.Parse(args); err == nil && flags.NArg() > 0; err = flags.Parse(flags.Args()[1:]) {
		words = append(words, flags.Arg(0))
	}
	switch {
	case err != nil:
	case len(words) == 3 && slices.Contains([]string{"follow", "save", "restore"}, words[0]):
		j.command, j.dir, j.url = words[0], words[1], words[2]
	case len(words) == 2 && (words[0] == "list" || words[0] == "verify" || words[0] == "prune" && !j.at.IsZero()):
		j.command, j.url = words[0], words[1]
	default:
		err = errors.New("give one of these commands in full")
	}
	return j, err
}

func (j *job) run(ctx context.Context, out io.Writer, logger *slog.Logger) error {
	storage, err := siftblob.Open(ctx, j.url)
	if err != nil {
		return err
	}
	defer storage.Close()
	switch j.repo.Storage = storage; j.command {
	case "follow", "save":
		return j.send(ctx, out, logger)
	case "restore":
		return j.repo.Restore(ctx, j.dir, j.at)
	case "prune":
		err = j.repo.Prune(ctx, j.at)
	case "verify":
		err = j.repo.Verify(ctx)
	}
	if err != nil {
		return err
	}
	points, err := j.repo.Points(ctx)
	if show(out, points...); err == nil && len(points) == 0 {
		return errors.New("the repo holds no backup")
	}
	return err
}

func (j *job) send(ctx context.Context, out io.Writer, logger *slog.Logger) error {
	db, err := sift.Open(j.dir, sift.Options{ReadOnly: true, NoCache: true, Key: j.repo.Key, Logger: logger})
	if err != nil {
		return err
	}
	defer db.Close()
	if j.command == "follow" {
		if err := j.repo.Follow(ctx, db); ctx.Err() == nil {
			return err
		}
		return nil
	}
	p, err := j.repo.Save(ctx, db)
	if err == nil {
		show(out, p)
	}
	return err
}

func show(out io.Writer, points ...backup.Point) {
	for _, p := range points {
		fmt.Fprintf(out, "%s\t%s\t%d bytes\t%d new\n", p.Time.Format(time.RFC3339Nano), p.Position, p.Bytes, p.NewBytes)
	}
}
