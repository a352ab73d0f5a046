// Package peertest finds what tests need from outside Go: a Python interpreter
// with the peers installed, a browser, the corpus of agent cards, and the repository's root.
package peertest

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Python returns an interpreter that can import the named modules: the one in
// VERIFEED_PYTHON, or else python3. Without one the test is skipped, or fails
// when VERIFEED_REQUIRE_PEERS=1.
func Python(t testing.TB, imports ...string) string {
	t.Helper()
	skipIfShort(t)
	python := cmp.Or(os.Getenv("VERIFEED_PYTHON"), "python3")
	script := "import " + strings.Join(append([]string{"sys"}, imports...), ", ")
	out, err := exec.CommandContext(t.Context(), python, "-c", script).CombinedOutput() //nolint:gosec // The developer chooses the interpreter.
	if err == nil {
		return python
	}
	lack(t, "%s cannot %s (%v); install .ci/requirements.txt and set VERIFEED_PYTHON\n%s", python, script, err, out)
	return ""
}

// Chromium returns a browser: the one in VERIFEED_CHROMIUM, or else chromium.
// Without one the test is skipped, or fails, as for [Python].
func Chromium(t testing.TB) string {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("VERIFEED_CHROMIUM"), "chromium"))
	if err != nil {
		lack(t, "no browser (%v); install chromium, or name Chrome in VERIFEED_CHROMIUM", err)
	}
	return path
}

// skipIfShort leaves out the tests with large inputs, which the race detector makes ten times slower.
func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the Python peers and the corpus")
	}
}

func lack(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("VERIFEED_REQUIRE_PEERS") == "1" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Corpus returns the folder of agent cards, which is kept outside the
// repository. Without it the test is skipped.
func Corpus(t testing.TB) string {
	t.Helper()
	skipIfShort(t)
	dir := filepath.Join(Root(t), "..", "shared", "corpus")
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("no corpus of agent cards: %v", err)
	}
	return dir
}

// Root returns the repository's root: the nearest folder with a go.mod, from
// the working directory upwards.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			t.Fatal("no go.mod above the working directory")
		}
		dir = parent
	}
}
