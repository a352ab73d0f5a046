package main

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var release = flag.String("release", "", "write this release's folder in testdata/formats")

// TestReleasedFormats opens what each release wrote, and what this program writes.
func TestReleasedFormats(t *testing.T) {
	t.Parallel()
	const formats = "testdata/formats"
	run := func(name, script, folder string) bool {
		return t.Run(name, func(t *testing.T) {
			params := scriptParams("")
			params.Files = []string{filepath.Join(formats, script)}
			setup := params.Setup
			params.Setup = func(env *testscript.Env) error {
				path, err := filepath.Abs(folder)
				if err != nil {
					return err
				}
				env.Setenv("FOLDER", path)
				return setup(env)
			}
			testscript.Run(t, params)
		})
	}
	current := t.TempDir()
	if *release != "" {
		current = filepath.Join(formats, *release)
		if err := os.Mkdir(current, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if run("write", "write.txtar", current) {
		run("current", "open.txtar", current)
	}
	released, _ := filepath.Glob(formats + "/[0-9]*") // the pattern is sound
	for _, folder := range released {
		run(filepath.Base(folder), "open.txtar", folder)
	}
}
