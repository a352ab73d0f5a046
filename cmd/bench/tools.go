package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// tools times whole commands, from start to exit, over 100,000 entries.
func (b *bench) tools() {
	long, backlog := publish(shape{1, b.sized(100000), 20}), publish(b.backlogShape(1))
	defer long.Close()
	defer backlog.Close()
	saved := filepath.Join(b.dir, "entries.jsonl")
	b.fresh(func(r *process) {
		r.take(backlog)
		for range b.Runs {
			v := b.measureV()
			timed := func(entries int, stdout *os.File, args ...string) {
				cmd := exec.Command(b.Binary, args...)
				cmd.Stdout, cmd.Stderr = stdout, os.Stderr
				start := time.Now()
				check(cmd.Run())
				b.figures.add(args[0]+", 100,000 entries", float64(entries)/time.Since(start).Seconds()/v, "V")
				check(stdout.Close())
			}
			timed(long.events, must(os.Create(saved)), "follow", long.subscriptions()[0].URL, "--once")
			if n := bytes.Count(must(os.ReadFile(saved)), []byte("\n")); n != long.events {
				failf("follow printed %d entries of %d", n, long.events)
			}
			timed(long.events, must(os.Create(saved+".out")), "verify", saved)
			timed(backlog.events, must(os.Create(saved+".out")), "audit", "--data", r.data)
			if b.Python != "" {
				b.figures.add("the reference's verify_page on all cores", float64(backlog.events)/b.pipeline("verify", backlog)/v, "V")
			}
		}
	})
}
