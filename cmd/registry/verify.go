package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

type verifyCmd struct {
	Source   string `arg:"" help:"A file, an http(s) URL, or - for standard input."`
	ID       string `placeholder:"DID" help:"The feed that it must belong to."`
	PrevHash string `placeholder:"HASH" help:"The hash of the entry before the first, unless that is seq 0."`
	Head     string `placeholder:"SEQ:HASH" help:"A head seen before, which it must not rewind or contradict."`
	jsonFlag
}

func (c *verifyCmd) Run(ctx context.Context) error {
	want, err := c.expected()
	if err != nil {
		return err
	}
	source, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer source.Close()
	verdict, err := feed.CheckReader(source, want)
	if err != nil {
		return fmt.Errorf("reading the input: %w", err)
	}
	switch {
	case c.JSON:
		err = printJSON(verdict)
	case verdict.OK:
		printf("ok: %s of %s\n%s", verdict.Kind, verdict.FeedID, verdict.Message)
		if verdict.EntryHash != "" {
			printf("entry_hash %s", verdict.EntryHash)
		}
	default:
		printf("%s: %s\n%s", verdict.Reason, verdict.Message, verdict.Reason.Advice())
		if verdict.Evidence != nil {
			printf("The page proves a fork; --json prints the evidence.")
		} else if verdict.Reason == feed.ChainBreak && c.PrevHash == "" {
			printf("If it is meant to start after seq 0, give the hash of the entry before it with --prev-hash.")
		}
	}
	return failUnless(verdict.OK, err)
}

func (c *verifyCmd) expected() (feed.Expected, error) {
	want := feed.Expected{FeedID: c.ID, PrevHash: c.PrevHash}
	if _, err := feed.PublicKey(c.ID); c.ID != "" && feed.ReasonOf(err) == feed.BadSignature {
		return want, usagef("--id must be a feed's DID: did:key:z6Mk and 44 more characters")
	}
	if c.PrevHash != "" && !feed.IsDigest(c.PrevHash) {
		return want, usagef("--prev-hash must be an entry_hash: sha256: and 64 lower-case hex digits")
	}
	if c.Head != "" {
		digits, hash, _ := strings.Cut(c.Head, ":")
		seq, err := strconv.ParseUint(digits, 10, 53)
		if err != nil || !feed.IsDigest(hash) {
			return want, usagef("--head must be a seq, a colon and that entry's hash, as in 41:sha256:9f86...")
		}
		want.Head = &feed.Position{Seq: int64(seq), Hash: hash}
	}
	return want, nil
}

func (c *verifyCmd) open(ctx context.Context) (io.ReadCloser, error) {
	if !strings.Contains(c.Source, "://") {
		return openText(c.Source)
	}
	if _, err := feedhttp.ParseURL(c.Source); err != nil {
		return nil, usageError{err}
	}
	resp, err := commandClient("").Do(ctx, http.MethodGet, c.Source, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("fetching the URL: %w", err)
	}
	return resp.Body, nil
}
