package node

import (
	"math"
	"path/filepath"
	"time"

	"verifeed/internal/durable"
)

// backupFile, in a data directory, holds the time at which the last backup began.
const backupFile = "backup.time"

// NoteBackup records a backup of a data directory, for the metric of its age.
func NoteBackup(dataDir string, began time.Time) error {
	return durable.WriteFile(filepath.Join(dataDir, backupFile), []byte(began.UTC().Format(time.RFC3339Nano)+"\n"))
}

func (n *Node) gaugeBackups(dataDir string, env Environment) {
	n.gauge("backup_age_seconds", "Time since the last `registry backup`; +Inf if there has been none.", func() float64 {
		text, _ := ReadLine(dataDir, backupFile) // a time that cannot be read raises the alert
		began, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return math.Inf(1)
		}
		return env.Now().Sub(began).Seconds()
	})
}
