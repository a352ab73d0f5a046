package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"verifeed/cmd/registry/internal/nodetest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"registry": main, "nats-server": natsServer})
}

// scriptCommands are the commands that scripts have beyond testscript's own.
// Whatever they start ends with the script.
//
//	server start NAME registry ... --listen 127.0.0.1:0
//		Start a server, wait for its "listening on URL", and set $NAME to the
//		URL. It appends its output to NAME.out and its errors to NAME.err.
//	server spawn NAME PROGRAM ...
//		The same for a program that does not listen, such as a follower.
//	server stop NAME
//		Send SIGTERM and expect exit status 0.
//	server kill NAME
//		Send SIGKILL.
//	server restart NAME [registry ... --listen 127.0.0.1:0]
//		Start a stopped server on its old address, by default with its old command.
//	eventually REGEXP PROGRAM ...
//	eventually REGEXP http ...
//		Repeat a command until its stdout or stderr matches, whatever its exit
//		status, and leave both for further checks. For a file: eventually x cat FILE.
//	http METHOD URL [HEADER:VALUE ...] [BODY | @FILE]
//		Put the status code on the first line of stdout and the body after it,
//		and the answer's headers on stderr.
//	capture NAME REGEXP
//		Set $NAME to the first group of the first match in stdout.
//	static NAME DIR
//		Serve a directory, and set $NAME to its URL.
//	receiver NAME FILE
//		Serve a webhook that echoes a challenge and appends each page to FILE as a
//		line, and set $NAME to the URL. While FILE.down exists, answer 503 instead.
//	stream URL FILE
//		Append each page of a stream of server-sent events to FILE as a line.
//	pages FILE DID
//		Verify such lines as a whole feed with no repeat, across rotations, and put their entries on stdout.
//	crowd URL TOKENFILE N
//		Make N agents change three times each: they announce add, announce sub,
//		and withdraw sub. With that, every fourth also withdraws add.
//	stage VERB NAME ...
//		Publish a feed that does as it is told, honest or not: see scriptStage.
var scriptCommands = map[string]func(*testscript.TestScript, bool, []string){
	"server":     scriptCommand(2, scriptServer),
	"eventually": scriptCommand(2, scriptEventually),
	"http":       scriptCommand(2, scriptHTTP),
	"capture":    scriptCommand(2, scriptCapture),
	"static":     scriptCommand(2, scriptStatic),
	"receiver":   scriptCommand(2, scriptReceiver),
	"stream":     scriptCommand(2, scriptStream),
	"pages":      scriptCommand(2, scriptPages),
	"crowd":      scriptCommand(3, scriptCrowd),
	"stage":      scriptCommand(2, scriptStage),
}

const (
	scriptPatience = 90 * time.Second
	anyPort        = "127.0.0.1:0"
)

func TestScripts(t *testing.T) { testscript.Run(t, scriptParams("testdata/script")) }

// scriptParams runs the scripts of a folder with scriptCommands.
func scriptParams(dir string) testscript.Params {
	return testscript.Params{Dir: dir, Cmds: scriptCommands, RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		env.Values[scriptProcesses{}] = map[string]*scriptProcess{}
		env.Values[stagedFeeds{}] = map[string]*stagedFeed{}
		env.Setenv("GORACE", "atexit_sleep_ms=0") // else each command idles a second under -race
		return nil
	}}
}

func scriptCommand(minArgs int, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < minArgs {
			ts.Fatalf("wrong usage: see scriptCommands")
		}
		run(ts, args)
	}
}

// scriptProgram returns a maker of commands in the script's directory and
// environment, which testscript shows only to a child process.
func scriptProgram(ts *testscript.TestScript, args []string) func() *exec.Cmd {
	ts.Check(ts.Exec("sh", "-c", `env -0 >"$TMPDIR/environ"`))
	env := strings.Split(strings.TrimSuffix(ts.ReadFile(ts.Getenv("TMPDIR")+"/environ"), "\x00"), "\x00")
	return func() *exec.Cmd {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Env = ts.MkAbs("."), env
		return cmd
	}
}

// scriptWait polls until done, and reports whether that came in time.
func scriptWait(done func() bool) bool {
	deadline := time.Now().Add(scriptPatience)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

type scriptProcesses struct{}

type scriptProcess struct {
	cmd     *exec.Cmd
	args    []string
	address string // "" if it does not listen
	exited  chan struct{}
}

func (p *scriptProcess) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func scriptServer(ts *testscript.TestScript, args []string) {
	processes := ts.Value(scriptProcesses{}).(map[string]*scriptProcess)
	verb, name, args := args[0], args[1], args[2:]
	p := processes[name]
	switch {
	case (verb == "start" || verb == "spawn") && len(args) > 0:
		processes[name] = startScriptProcess(ts, name, args, verb == "start")
	case verb == "restart" && p != nil && p.hasExited():
		if len(args) == 0 {
			args = slices.Clone(p.args)
		}
		for i := range args {
			args[i] = strings.Replace(args[i], anyPort, p.address, 1)
		}
		processes[name] = startScriptProcess(ts, name, args, p.address != "")
	case verb == "stop" && p != nil:
		_ = p.cmd.Process.Signal(syscall.SIGTERM) // an earlier exit shows below
		if !scriptWait(p.hasExited) || !p.cmd.ProcessState.Success() {
			ts.Fatalf("%s did not stop cleanly:\n%s", name, ts.ReadFile(name+".err"))
		}
	case verb == "kill" && p != nil:
		ts.Check(p.cmd.Process.Kill())
		<-p.exited
	default:
		ts.Fatalf("cannot %s %s: see scriptCommands", verb, name)
	}
}

var listeningOn = regexp.MustCompile(`listening on http://([\w.]+:\d+)\W`)

func startScriptProcess(ts *testscript.TestScript, name string, args []string, listens bool) *scriptProcess {
	p := &scriptProcess{cmd: scriptProgram(ts, args)(), args: args, exited: make(chan struct{})}
	stdout, stderr := openScriptLog(ts, name+".out"), openScriptLog(ts, name+".err")
	p.cmd.Stdout, p.cmd.Stderr = stdout, stderr
	earlier := len(ts.ReadFile(stderr.Name()))
	ts.Check(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the status is in ProcessState
		close(p.exited)
	}()
	ts.Defer(func() {
		_ = p.cmd.Process.Kill() // it may have exited
		<-p.exited
		said, _ := os.ReadFile(stderr.Name())
		ts.Logf("[%s.err]\n%s", name, said)
	})
	if !listens {
		return p
	}
	var match []string
	scriptWait(func() bool {
		match = listeningOn.FindStringSubmatch(ts.ReadFile(stderr.Name())[earlier:])
		return match != nil || p.hasExited()
	})
	if match == nil {
		ts.Fatalf("%s is not listening:\n%s", name, ts.ReadFile(stderr.Name()))
	}
	p.address = match[1]
	ts.Setenv(name, "http://"+p.address)
	return p
}

func openScriptLog(ts *testscript.TestScript, name string) *os.File {
	file, err := os.OpenFile(ts.MkAbs(name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	ts.Check(err)
	ts.Defer(func() { file.Close() })
	return file
}

func scriptEventually(ts *testscript.TestScript, args []string) {
	want, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	var stdout, stderr bytes.Buffer
	try := func() error { return scriptRequest(ts, args[2:], &stdout, &stderr) }
	if args[1] != "http" {
		program := scriptProgram(ts, args[1:])
		try = func() error {
			cmd := program()
			cmd.Stdout, cmd.Stderr = &stdout, &stderr
			return cmd.Run()
		}
	}
	if !scriptWait(func() bool {
		stdout.Reset()
		stderr.Reset()
		err = try()
		return want.Match(stdout.Bytes()) || want.Match(stderr.Bytes())
	}) {
		ts.Fatalf("no match for %#q; the last try (error: %v) gave:\n%s%s", args[0], err, &stdout, &stderr)
	}
	fmt.Fprint(ts.Stdout(), &stdout)
	fmt.Fprint(ts.Stderr(), &stderr)
}

func scriptHTTP(ts *testscript.TestScript, args []string) {
	ts.Check(scriptRequest(ts, args, ts.Stdout(), ts.Stderr()))
}

var headerArg = regexp.MustCompile(`^([\w-]+):\s*(.*)$`)

func scriptRequest(ts *testscript.TestScript, args []string, stdout, stderr io.Writer) error {
	header, body := http.Header{}, ""
	for _, arg := range args[2:] {
		if match := headerArg.FindStringSubmatch(arg); match != nil {
			header.Add(match[1], match[2])
		} else if file, ok := strings.CutPrefix(arg, "@"); ok {
			body = ts.ReadFile(file)
		} else {
			body = arg
		}
	}
	if body != "" && header.Get("Content-Type") == "" {
		header.Set("Content-Type", "application/json")
	}
	request, err := http.NewRequest(args[0], args[1], strings.NewReader(body))
	ts.Check(err)
	request.Header, request.Close = header, true
	response, err := (&http.Client{Timeout: scriptPatience}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	fmt.Fprintln(stdout, response.StatusCode)
	if _, err := io.Copy(stdout, response.Body); err != nil {
		return err
	}
	return response.Header.Write(stderr)
}

func scriptCapture(ts *testscript.TestScript, args []string) {
	pattern, err := regexp.Compile("(?m)" + args[1])
	ts.Check(err)
	match := pattern.FindStringSubmatch(ts.ReadFile("stdout"))
	if len(match) < 2 {
		ts.Fatalf("no group of %#q matches in stdout", args[1])
	}
	ts.Setenv(args[0], match[1])
}

func scriptStatic(ts *testscript.TestScript, args []string) {
	serveInScript(ts, args[0], http.FileServer(http.Dir(ts.MkAbs(args[1]))))
}

func scriptReceiver(ts *testscript.TestScript, args []string) {
	file := openScriptLog(ts, args[1])
	receiver := nodetest.Receiver(func(page []byte) { fmt.Fprintf(file, "%s\n", page) })
	serveInScript(ts, args[0], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := os.Stat(file.Name() + ".down"); err == nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			receiver(w, r)
		}
	}))
}

func serveInScript(ts *testscript.TestScript, name string, handler http.Handler) {
	server := httptest.NewServer(handler)
	ts.Defer(server.Close)
	ts.Setenv(name, server.URL)
}
