package main

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/feed/feedhttp"
	"verifeed/internal/directory"
)

//go:embed peers/*.py
var peers embed.FS

// peerDir returns a new directory with the peers' scripts in its peers/.
func (b *bench) peerDir() string {
	dir := must(os.MkdirTemp(b.dir, "peer"))
	check(os.CopyFS(dir, peers))
	return filepath.Join(dir, "peers")
}

// pipeline has the Python reference ingest or just verify a workload, and returns the seconds that took.
func (b *bench) pipeline(mode string, p *publisher) float64 {
	cmd := exec.Command(b.Python, "pipeline.py", mode, fmt.Sprint(runtime.GOMAXPROCS(0)))
	cmd.Dir, cmd.Stdin = b.peerDir(), bytes.NewReader(must(json.Marshal(p.subscriptions())))
	defer os.RemoveAll(cmd.Dir)
	var result struct {
		Seconds float64 `json:"seconds"`
		Events  int     `json:"events"`
	}
	if check(json.Unmarshal(output(cmd), &result)); result.Events != p.events {
		failf("the Python pipeline took %d events of %d", result.Events, p.events)
	}
	return result.Seconds
}

// withBridge runs f with the URL of an sm-bridge that holds a registry's agents, under uvicorn on all cores.
func (b *bench) withBridge(r *process, f func(url string)) {
	dir := b.peerDir()
	var records []byte
	eachItem(r, "/v1/agents", func(item directory.Item) { records = append(append(records, item.Record...), '\n') })
	check(os.WriteFile(filepath.Join(dir, "records.jsonl"), records, 0o600))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	port := listener.Addr().(*net.TCPAddr).Port
	check(listener.Close())
	workers := runtime.GOMAXPROCS(0)
	cmd := exec.Command(b.Python, "-m", "uvicorn", "bridge:app", "--port", fmt.Sprint(port), "--workers", fmt.Sprint(workers),
		"--loop", "uvloop", "--http", "httptools", "--timeout-worker-healthcheck", "120", "--no-access-log", "--log-level", "error")
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	check(cmd.Start())
	defer func() { _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() }()
	url := fmt.Sprint("http://127.0.0.1:", port)
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		ready := must(filepath.Glob(filepath.Join(dir, "ready-*")))
		if len(ready) >= workers && (feedhttp.Client{}).Call(context.Background(), http.MethodGet, url+"/nanda/index?limit=1", nil, nil) == nil {
			break
		}
		if time.Now().After(deadline) {
			failf("sm-bridge did not start")
		}
	}
	f(url)
}
