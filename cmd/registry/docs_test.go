package main

import (
	"cmp"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/testscript"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed/feedhttp"
)

const root = "../.."

var update = flag.Bool("update", false, "write docs/commands.md from the flags")

func readDoc(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// manual returns the paths of the manual's pages.
func manual() []string {
	pages, _ := fs.Glob(os.DirFS(root), "docs/*.md") // the pattern is sound
	return append(pages, "README.md", "CHANGELOG.md")
}

func TestCommandReferenceIsCurrent(t *testing.T) {
	const path, marker = "docs/commands.md", "<!-- The rest is written by: go test ./cmd/registry -run CommandReference -update -->\n"
	got := readDoc(t, path)
	preface, _, _ := strings.Cut(got, marker)
	want := preface + marker + reference(newParser(t.Context()).Model.Node)
	if *update {
		if err := os.WriteFile(filepath.Join(root, path), []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := gocmp.Diff(got, want); diff != "" {
		t.Errorf("%s is out of date; run go test ./cmd/registry -run CommandReference -update\n%s", path, diff)
	}
}

// commonFlags mean the same wherever --server is taken, so the reference's preface describes them once.
var commonFlags = []string{"server", "token", "data"}

func reference(app *kong.Node) string {
	text := strings.NewReplacer("|", `\|`, "<", `\<`).Replace
	var b strings.Builder
	b.WriteString("\n| Command | Does |\n|---|---|\n")
	for _, command := range app.Children {
		fmt.Fprintf(&b, "| [`%s`](#%[1]s) | %s |\n", command.Name, text(command.Help))
	}
	var describe func(*kong.Node)
	describe = func(command *kong.Node) {
		usage, rows := command.FullPath(), ""
		for _, arg := range command.Positional {
			usage += " " + arg.Summary()
			rows += fmt.Sprintf("| `%s` | %s |\n", arg.Summary(), text(arg.Help))
		}
		calls := slices.ContainsFunc(command.Flags, func(f *kong.Flag) bool { return f.Name == "server" })
		for _, f := range command.Flags {
			if f.Name == "json" || calls && slices.Contains(commonFlags, f.Name) {
				usage += " [--" + f.Name + "]"
			} else {
				rows += fmt.Sprintf("| `%s` | %s |\n", strings.ReplaceAll(f.String(), "|", `\|`), text(f.Help))
			}
		}
		fmt.Fprintf(&b, "\n%s %s\n\n`%s`: %s\n", strings.Repeat("#", command.Depth()+2), command.Path(), usage, text(command.Help))
		if rows != "" {
			b.WriteString("\n| | |\n|---|---|\n" + rows)
		}
		for _, child := range command.Children {
			describe(child)
		}
	}
	for _, command := range app.Children {
		describe(command)
	}
	return b.String()
}

var (
	fenced     = regexp.MustCompile("(?s)```.*?```")
	link       = regexp.MustCompile(`\]\(([^)#]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInSlugs = regexp.MustCompile(`[^a-z0-9 -]`)
)

func TestManualsLinksLeadSomewhere(t *testing.T) {
	for _, page := range manual() {
		if page != "README.md" && !strings.Contains(readDoc(t, "README.md"), "("+page+")") {
			t.Errorf("the README does not link to %s", page)
		}
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(readDoc(t, page), ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			target := filepath.Join(filepath.Dir(page), cmp.Or(match[1], filepath.Base(page)))
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if match[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(readDoc(t, target), -1), func(h []string) bool {
				return strings.ReplaceAll(notInSlugs.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == match[2]
			}) {
				t.Errorf("%s: %s has no heading #%s", page, target, match[2])
			}
		}
	}
}

var consoleBlock = regexp.MustCompile("(?s)```console\n\\$ (.*?)```")

// In the README's console blocks, what follows a command is its standard output, and "…" is any text.
func TestReadmesWalk(t *testing.T) {
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
	pattern := strings.NewReplacer("\n…\n", `\n(?s:.*)`, "…", ".*", "\n", `\n`)
	spaces := regexp.MustCompile(" +")
	var script strings.Builder
	for _, block := range consoleBlock.FindAllStringSubmatch(readDoc(t, "README.md"), -1) {
		for step := range strings.SplitSeq(strings.TrimSuffix(block[1], "\n"), "\n$ ") {
			command, output, _ := strings.Cut(step+"\n", "\n")
			command = strings.ReplaceAll(command, "http://127.0.0.1:8080", "$R")
			want := quote(`\A` + spaces.ReplaceAllString(pattern.Replace(regexp.QuoteMeta(output)), " +") + `\z`)
			switch name, _, assigns := strings.Cut(command, "=$("); {
			case strings.HasPrefix(command, "registry serve"):
				fmt.Fprintf(&script, "server start R %s --listen %s\n", command, anyPort)
			case assigns:
				fmt.Fprintf(&script, "exec sh -c %s\ncapture %s (.+)\n", quote(command+" && echo $"+name), name)
			case strings.HasPrefix(command, "registry agents search"): // the index follows the log by a moment
				fmt.Fprintf(&script, "eventually %s %s\n", want, command)
			default:
				fmt.Fprintf(&script, "exec sh -c %s\nstdout %s\n", quote(command), want)
			}
		}
	}
	if script.Len() == 0 {
		t.Fatal("the README has no walk")
	}
	const card = "docs/examples/agent-card.json"
	fmt.Fprintf(&script, "-- %s --\n%s", card, readDoc(t, card))
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "README.txtar"), []byte(script.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, scriptParams(dir))
}

func TestAPIPageListsEveryRoute(t *testing.T) {
	t.Parallel()
	var described struct {
		Paths map[string]any `json:"paths"`
	}
	if err := (feedhttp.Client{}).Call(t.Context(), http.MethodGet, nodetest.Start(t).URL+"/openapi.json", nil, &described); err != nil || len(described.Paths) == 0 {
		t.Fatalf("no routes are described: %v", err)
	}
	page := readDoc(t, "docs/api.md")
	for path := range described.Paths {
		if !regexp.MustCompile("[` ]" + regexp.QuoteMeta(path) + "[`?.]").MatchString(page) {
			t.Errorf("docs/api.md lacks %s", path)
		}
	}
}
