package main

import (
	"bufio"
	"context"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/procfs"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/web/api"
)

const mib = 1 << 20

// A process is a running `registry serve`.
type process struct {
	feedhttp.Client
	url, data string
	cmd       *exec.Cmd
}

// fresh runs f with a new registry, and then deletes it.
func (b *bench) fresh(f func(*process)) {
	dir := must(os.MkdirTemp(b.dir, "registry"))
	defer os.RemoveAll(dir)
	r := &process{data: filepath.Join(dir, "data")}
	b.start(r)
	defer r.stop()
	f(r)
}

// start starts or restarts a registry, and returns how long it took to be ready.
func (b *bench) start(r *process, flags ...string) time.Duration {
	r.stop()
	r.cmd = exec.Command(b.Binary, append([]string{"serve", "--data", r.data, "--listen", "127.0.0.1:0"}, flags...)...)
	stderr, start := must(r.cmd.StderrPipe()), time.Now()
	check(r.cmd.Start())
	lines := bufio.NewReader(stderr)
	for listening := false; !listening; {
		line, err := lines.ReadString('\n')
		if err != nil {
			failf("the registry did not start: %w", err)
		}
		r.url, listening = strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	}
	go func() { _, _ = io.Copy(os.Stderr, lines) }()
	token := must(os.ReadFile(filepath.Join(r.data, "admin.token")))
	r.Client = feedhttp.Client{HTTP: newClient(), Token: strings.TrimSpace(string(token))}
	r.call(http.MethodGet, "/readyz", nil, nil)
	return time.Since(start)
}

func newClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
}

func (r *process) stop() {
	if r.cmd != nil {
		if r.HTTP != nil {
			r.HTTP.CloseIdleConnections()
		}
		_ = r.cmd.Process.Signal(syscall.SIGTERM) // Wait says how it ended
		cmd := r.cmd
		r.cmd = nil
		check(cmd.Wait())
	}
}

func (r *process) call(method, path string, body, out any) {
	var data []byte
	if body != nil {
		data = must(json.Marshal(body))
	}
	check(r.Call(context.Background(), method, r.url+path, data, out))
}

// summary returns the registry's status, and the seq of its head.
func (r *process) summary() (s api.Summary, seq int64) {
	r.call(http.MethodGet, "/v1/status", nil, &s)
	if head, err := feed.ParseHead(s.Head); err == nil {
		return s, head.Seq
	}
	return s, feed.NoSeq
}

// eachItem passes every item of a list to f.
func eachItem[T any](r *process, path string, f func(T)) {
	for page := (api.List[T]{Next: "0"}); page.Next != ""; {
		cursor := page.Next
		page = api.List[T]{}
		r.call(http.MethodGet, path+"?limit=1000&cursor="+cursor, nil, &page)
		for _, item := range page.Items {
			f(item)
		}
	}
}

// peakMemory returns the most that the process has had resident, in MiB.
func (r *process) peakMemory() float64 {
	return float64(must(must(procfs.NewProc(r.cmd.Process.Pid)).NewStatus()).VmHWM) / mib
}

// cpuTime returns the seconds that the process has had on all cores.
func (r *process) cpuTime() float64 {
	return must(must(procfs.NewProc(r.cmd.Process.Pid)).Stat()).CPUTime()
}

// diskUsed returns the bytes in the data directory.
func (r *process) diskUsed() (size float64) {
	check(filepath.WalkDir(r.data, func(_ string, file fs.DirEntry, err error) error {
		if err == nil {
			size += float64(must(file.Info()).Size())
		}
		return err
	}))
	return size
}

func (r *process) answersSearch() bool {
	return r.Call(context.Background(), http.MethodGet, r.url+"/v1/agents?q=warm", nil, nil) == nil
}
