package issuer

import (
	"errors"
	"os"
	"path/filepath"

	"verifeed/internal/durable"
)

const (
	keyFile       = "key"
	stagedKeyFile = "key.new"
	logFile       = "log.jsonl"
	headsFile     = "heads.json"
	documentsDir  = "documents"
)

var (
	// ErrNoFeed says that a directory holds neither a key nor a log.
	ErrNoFeed = errors.New("there is no feed")
	// ErrNoLog says that there is a key without its log. Signing would fork the feed.
	ErrNoLog = errors.New("there is a key without its log, and signing again from the start would fork the feed")
	// ErrStale says that the key has signed something which this log lacks.
	ErrStale = errors.New("this directory is an old or second copy of the feed, and publishing from it would fork the feed")
	// ErrNoKey says that there is no key to sign with.
	ErrNoKey = errors.New("there is no key")
	// ErrTooLong says that a feed must be pruned before it is exported.
	ErrTooLong = errors.New("the feed is too long for one file")
)

// A directory is where a feed is kept, whether or not it holds one yet.
type directory string

func (d directory) path(name ...string) string {
	return filepath.Join(string(d), filepath.Join(name...))
}

func (d directory) has(name string) bool {
	_, err := os.Lstat(d.path(name))
	return err == nil
}

// prepare makes the folder of documents, and keeps the keys out of Git.
func (d directory) prepare() error {
	if err := os.MkdirAll(d.path(documentsDir), 0o700); err != nil || d.has(".gitignore") {
		return err
	}
	return durable.WriteFile(d.path(".gitignore"), []byte("/"+keyFile+"\n/"+stagedKeyFile+"\n/lock\n"))
}
