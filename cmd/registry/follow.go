package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"golang.org/x/term"

	"verifeed/cmd/registry/internal/node"
	"verifeed/feed/feedhttp"
	"verifeed/profiles/registry/subscriber"
)

type followCmd struct {
	URL            string        `arg:"" help:"The feed, such as http://127.0.0.1:8080/feed."`
	ID             string        `placeholder:"DID" help:"The feed's DID. Without it, the first one seen is pinned."`
	Cursor         string        `placeholder:"FILE" help:"Resume from this file, and keep it up to date."`
	Once           bool          `help:"Stop at the head instead of waiting for more."`
	FromCheckpoint bool          `help:"Start at the latest checkpoint, and accept a feed that has been pruned."`
	Capabilities   bool          `help:"Print the capabilities that a registry's agents gain, change and lose."`
	Interval       time.Duration `default:"5s" help:"Time between pulls from a server that does not hold them open, and between questions to witnesses."`
	node.Witnessing
}

func (c *followCmd) Run(ctx context.Context) error {
	if _, err := feedhttp.ParseURL(c.URL); err != nil {
		return usageError{err}
	}
	if err := checkDID("--id", c.ID); err != nil {
		return err
	}
	if c.Interval <= 0 {
		return usagef("--interval must be above zero")
	}
	cursor, err := openCursor(c.Cursor, c.ID, c.Capabilities)
	if err != nil {
		return err
	}
	follower := feedhttp.Follower{
		URL: c.URL, Once: c.Once,
		FromCheckpoint: c.FromCheckpoint, Interval: c.Interval, Notef: notef, Witnesses: c.Guarded(), Quorum: c.Quorum,
	}
	var backlog backlogBar
	if !term.IsTerminal(int(os.Stdout.Fd())) {
		follower.Progress = backlog.show
	}
	out := bufio.NewWriterSize(os.Stdout, 256<<10)
	if c.Capabilities {
		err = followCapabilities(ctx, follower, cursor, out)
	} else {
		err = followEntries(ctx, follower, cursor, out)
	}
	backlog.finish()
	if errors.Is(err, context.Canceled) && !c.Once {
		return nil
	}
	return explainFollowing(err)
}

func followEntries(ctx context.Context, follower feedhttp.Follower, cursor *cursorFile, out *bufio.Writer) error {
	var line []byte
	return follower.Follow(ctx, cursor.Place, func(run feedhttp.Run) error {
		for i := range run.Entries {
			line = run.Entries[i].AppendJSON(line[:0])
			writeJSONLine(out, line)
		}
		if err := out.Flush(); err != nil {
			return err
		}
		cursor.Place = run.Place
		return cursor.save()
	})
}

// saveEvery spaces the saves of a watcher's state, which holds every agent.
const saveEvery = 10 * time.Second

func followCapabilities(ctx context.Context, follower feedhttp.Follower, cursor *cursorFile, out *bufio.Writer) error {
	printEvents := func(events []subscriber.Event) error {
		for _, event := range events {
			line, err := json.Marshal(event)
			if err != nil {
				return err
			}
			writeJSONLine(out, line)
		}
		return out.Flush()
	}
	// A process that was killed may have printed gains that its file lacks, and
	// whose loss would never be printed. So its consumer must start again.
	if cursor.Running {
		writeJSONLine(out, []byte(`{"event":"reset"}`))
		if err := printEvents(cursor.Replay()); err != nil {
			return err
		}
	}
	var (
		saved    time.Time
		printErr error
	)
	err := subscriber.Watcher{Log: follower}.Watch(ctx, &cursor.State, func(events []subscriber.Event) error {
		if !cursor.Running {
			if printErr = cursor.markRunning(); printErr != nil {
				return printErr
			}
			saved = time.Now()
		}
		if printErr = printEvents(events); printErr != nil || time.Since(saved) < saveEvery {
			return printErr
		}
		saved = time.Now()
		return cursor.save()
	})
	if printErr != nil || !cursor.Running {
		return err
	}
	cursor.Running = false
	return cmp.Or(cursor.save(), err)
}

// writeJSONLine leaves its error to Flush.
func writeJSONLine(out *bufio.Writer, value []byte) {
	// Marshalled JSON has already escaped every control character below DEL.
	if slices.ContainsFunc(value, func(b byte) bool { return b >= unicode.MaxASCII }) {
		value = []byte(plainJSON(value))
	}
	_, _ = out.Write(value)
	_ = out.WriteByte('\n')
}
