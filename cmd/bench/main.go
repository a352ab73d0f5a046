// Command bench measures the registry binary, over loopback HTTP, and checks
// each outcome. Its settings are the defaults, but for a cluster's and for the
// fastest polls. Run it from the repository's root:
//
//	go run ./cmd/bench [SCENARIO ...]
//
// The feeds' server and the clients run in this process, on the same cores.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// A bench is one run's settings, and its figures so far.
type bench struct {
	Scenarios []string `arg:"" optional:"" help:"Any of: ${scenarios} (default: all)."`
	Runs      int      `default:"3" help:"Turns that each contender takes. Figures are medians."`
	Shrink    int      `default:"1" help:"Divide the workloads by this, for a quick check."`
	Python    string   `env:"VERIFEED_PYTHON" help:"A Python with .ci/requirements.txt installed. Without it the peers are left out."`
	Binary    string   `help:"The registry to measure (default: built from ./cmd/registry)."`

	dir     string
	figures table
}

type scenario struct {
	name string
	run  func(*bench)
}

var scenarios = []scenario{
	{"backlog", (*bench).backlog},
	{"fleet", (*bench).fleet},
	{"tenfold", (*bench).tenfold},
	{"shapes", (*bench).shapes},
	{"tools", (*bench).tools},
	{"live", (*bench).live},
	{"reads", (*bench).reads},
	{"workers", (*bench).workers},
	{"costs", (*bench).costs},
	{"large", (*bench).large},
	{"everything", (*bench).everything},
}

func main() {
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	b := new(bench)
	command := kong.Parse(b, kong.Vars{"scenarios": strings.Join(names, ", ")})
	for _, name := range b.Scenarios {
		if !slices.Contains(names, name) {
			command.Fatalf("there is no scenario %q; see --help", name)
		}
	}
	command.FatalIfErrorf(b.run())
}

func (b *bench) run() (err error) {
	if b.dir, err = os.MkdirTemp("", "bench"); err != nil {
		return err
	}
	return errors.Join(attempt(b.measure), os.RemoveAll(b.dir))
}

func (b *bench) measure() {
	if b.Binary == "" {
		b.Binary = filepath.Join(b.dir, "registry")
		output(exec.Command("go", "build", "-o", b.Binary, "verifeed/cmd/registry"))
	}
	fmt.Printf("%s on %d cores of %s/%s\n", runtime.Version(), runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH)
	for _, s := range scenarios {
		if len(b.Scenarios) == 0 || slices.Contains(b.Scenarios, s.name) {
			s.run(b)
			b.figures.flush(s.name)
			debug.FreeOSMemory()
		}
	}
}

// sized shrinks one of a workload's counts.
func (b *bench) sized(n int) int { return max(n/b.Shrink, 1) }

// A failure ends the run: a figure from a run that went wrong is worth nothing.
type failure struct{ error }

// attempt returns the failure, if any, that ends f.
func attempt(f func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause
		default:
			panic(cause)
		}
	}()
	f()
	return nil
}

func failf(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// output runs a command, which must succeed, and returns what it printed.
func output(cmd *exec.Cmd) []byte {
	var errs strings.Builder
	cmd.Stderr = &errs
	out, err := cmd.Output()
	if err != nil {
		failf("%s: %w\n%s%.2000s", cmd, err, &errs, out)
	}
	return out
}
