package node

import (
	"crypto/rand"
	"math"
	"os"
	"path/filepath"
	"time"

	"verifeed/internal/durable"
)

// The files of a data directory by which a command finds the registry beside it.
const (
	TokenFile = "admin.token"
	URLFile   = "server.url"
)

// advertise writes the files by which commands find the node, and returns the operator's token.
func (n *Node) advertise() (token string, err error) {
	if token, err = ReadLine(n.dataDir, TokenFile); token == "" && err == nil {
		token = rand.Text()
		err = writeLine(n.dataDir, TokenFile, token)
	}
	if err != nil {
		return "", err
	}
	// On a full disk, reads must still be served.
	if err := writeLine(n.dataDir, URLFile, n.URL); err != nil {
		n.env.Logger.Warn("commands will need --server", "error", err)
	}
	// The token must not be sent to whoever has the port next.
	n.onClose(func() error { _ = os.Remove(filepath.Join(n.dataDir, URLFile)); return nil })
	return token, nil
}

// ReadLine returns the text of one of a data directory's small files, or "" if it is not there.
func ReadLine(dataDir, name string) (string, error) {
	text, _, err := durable.ReadText(filepath.Join(dataDir, name))
	return text, err
}

func writeLine(dataDir, name, text string) error {
	return durable.WriteFile(filepath.Join(dataDir, name), []byte(text+"\n"))
}

// backupFile, in a data directory, holds the time at which the last backup began.
const backupFile = "backup.time"

// NoteBackup records a backup of a data directory, for the metric of its age.
func NoteBackup(dataDir string, began time.Time) error {
	return writeLine(dataDir, backupFile, began.UTC().Format(time.RFC3339Nano))
}

func (n *Node) backupAge() float64 {
	text, _ := ReadLine(n.dataDir, backupFile) // a time that cannot be read raises the alert
	began, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return math.Inf(1)
	}
	return n.env.Now().Sub(began).Seconds()
}
