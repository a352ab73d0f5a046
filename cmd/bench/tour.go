package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"verifeed/feed/feedhttp"
)

// A tour times the lines of scripts against one registry. A line, as written, names its row, and is one of:
//
//	METHOD /path [JSON or form]
//	command arguments [= the route that it stands for]
//
// Either may hold $variables, and end with a # remark.
type tour struct {
	*bench
	registry *process
	times    *table
	column   string
	dir      string            // where commands run
	vars     map[string]string // those named REGISTRY_… are the commands' environment too
	client   feedhttp.Client   // who sends the requests
	routes   *http.ServeMux    // the operations in /openapi.json
	untimed  map[string]bool   // those that no line has reached yet
}

// describe reads the operations that the tour has to reach.
func (t *tour) describe() {
	var description struct {
		Paths map[string]map[string]any `json:"paths"`
	}
	t.registry.call(http.MethodGet, "/openapi.json", nil, &description)
	t.routes, t.untimed = http.NewServeMux(), map[string]bool{}
	for path, operations := range description.Paths {
		for method := range operations {
			pattern := strings.ToUpper(method) + " " + path
			t.routes.Handle(pattern, http.NotFoundHandler())
			t.untimed[pattern] = true
		}
	}
}

func (t *tour) checkComplete() {
	if len(t.untimed) > 0 {
		failf("/openapi.json has operations that are not timed: %s", strings.Join(slices.Sorted(maps.Keys(t.untimed)), ", "))
	}
}

func (t *tour) note(name string, took time.Duration) { t.times.add(name, millis(took), t.column) }

// reads runs each line five times, or fewer once it has had two seconds.
func (t *tour) reads(script string) { t.play(script, 5) }

func (t *tour) once(script string) { t.play(script, 1) }

func (t *tour) play(script string, times int) {
	for line := range strings.Lines(strings.TrimSpace(script)) {
		line = strings.TrimSpace(line)
		run := t.command
		if _, rest, _ := strings.Cut(line, " "); strings.HasPrefix(rest, "/") {
			run = t.request
		}
		for i, start := 0, time.Now(); i < times && time.Since(start) < 2*time.Second; i++ {
			t.note(line, run(line))
		}
	}
}

// as has a client send the requests from now on.
func (t *tour) as(client feedhttp.Client) *tour {
	t.client = client
	return t
}

// expand drops a line's remark, and fills in its variables.
func (t *tour) expand(line string) string {
	line, _, _ = strings.Cut(line, " # ")
	return os.Expand(line, func(name string) string {
		if t.vars[name] == "" {
			failf("%s: $%s is not set", line, name)
		}
		return t.vars[name]
	})
}

// request times a request up to the end of its answer, or of a stream's first page. It follows redirects.
func (t *tour) request(line string) time.Duration {
	method, rest, _ := strings.Cut(t.expand(line), " ")
	path, body, _ := strings.Cut(rest, " ")
	header := http.Header{"Accept": {"application/json, text/event-stream"}}
	if strings.HasPrefix(path, "/ui/") {
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	target, start := t.registry.url+path, time.Now()
	answer, err := t.client.Do(context.Background(), method, target, header, strings.NewReader(body))
	if err != nil {
		failf("%s: %w", line, err)
	}
	defer answer.Body.Close()
	var data []byte
	if answer.Header.Get("Content-Type") == "text/event-stream" {
		for lines := bufio.NewReader(answer.Body); !bytes.HasPrefix(data, []byte("data:")); {
			data = must(lines.ReadBytes('\n'))
		}
	} else {
		data = must(io.ReadAll(answer.Body))
	}
	took := time.Since(start)
	// A tool that fails answers 200 too.
	if path == "/mcp" && !bytes.Contains(data, []byte(`"structuredContent"`)) {
		failf("%s: %.500s", line, data)
	}
	_, pattern := t.routes.Handler(must(http.NewRequest(method, target, nil)))
	delete(t.untimed, pattern)
	return took
}

// prepare returns a line's command. It gets none of the caller's settings, which might name a real registry.
func (t *tour) prepare(line string) *exec.Cmd {
	words, route, _ := strings.Cut(t.expand(line), " = ")
	delete(t.untimed, route)
	cmd := exec.Command(must(filepath.Abs(must(exec.LookPath(t.Binary)))), strings.Fields(words)...)
	cmd.Dir, cmd.Env = t.dir, []string{"TMPDIR=" + t.dir}
	for name, value := range t.vars {
		if strings.HasPrefix(name, "REGISTRY_") {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

// command times a process from start to exit. What it prints replaces the file "printed".
func (t *tour) command(line string) time.Duration {
	cmd, printed := t.prepare(line), must(os.Create(t.path("printed")))
	defer printed.Close()
	var errs strings.Builder
	cmd.Stdout, cmd.Stderr = printed, &errs
	start := time.Now()
	if err := cmd.Run(); err != nil {
		failf("%s: %w\n%s%.2000s", line, err, &errs, must(os.ReadFile(printed.Name())))
	}
	return time.Since(start)
}

func (t *tour) path(name string) string { return filepath.Join(t.dir, name) }

// server times a command from its start until it answers at a path, and then until it is done, if that is given.
func (t *tour) server(line, ready string, done func(*process) bool) {
	address := freeAddress()
	p := &process{url: "http://" + address, cmd: t.prepare(line + " --listen " + address), Client: feedhttp.Client{HTTP: newClient()}}
	var errs strings.Builder
	p.cmd.Stderr = &errs
	start := time.Now()
	check(p.cmd.Start())
	err := attempt(func() {
		t.await(line+" # until it answers "+ready, start, func() bool {
			if must(must(procfs.NewProc(p.cmd.Process.Pid)).Stat()).State == "Z" {
				failf("it has exited")
			}
			return p.Call(context.Background(), http.MethodGet, p.url+ready, nil, nil) == nil
		})
		if done != nil {
			t.await(line+" # until it has everything", start, func() bool { return done(p) })
		}
	})
	if err = cmp.Or(attempt(p.stop), err); err != nil {
		failf("%s: %w\n%s", line, err, &errs)
	}
}

// await notes how long after a start a condition was met, to about a hundredth.
func (t *tour) await(name string, start time.Time, met func() bool) {
	for ; !met(); time.Sleep(max(time.Millisecond, time.Since(start)/100)) {
		if time.Since(start) > 10*time.Minute {
			failf("waited in vain for: %s", name)
		}
	}
	t.note(name, time.Since(start))
}
