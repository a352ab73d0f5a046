package ui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
	"verifeed/profiles/capability"
)

//go:embed templates static
var files embed.FS

// templates holds each page's template, joined to the layout and its parts.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/layout/*.html"))
	pages := map[string]*template.Template{}
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is sound
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return pages
})

// unhide spells out the characters that could reorder the text around them, or
// act on a terminal once copied. It is applied to the whole page, so that no
// template can forget it, and its escapes are JSON's, so that a signed object keeps its value.
var unhide = func() *strings.Replacer {
	var pairs []string
	for r := range rune(0x206a) {
		if unicode.IsControl(r) && !strings.ContainsRune("\t\n\r", r) || r >= 0x202a && unicode.Is(unicode.Bidi_Control, r) {
			pairs = append(pairs, string(r), fmt.Sprintf(`\u%04x`, r))
		}
	}
	return strings.NewReplacer(pairs...)
}()

// render writes nothing unless the whole page can be made.
func render(w http.ResponseWriter, status int, f *frame) error {
	var made strings.Builder
	if err := templates()[f.template].ExecuteTemplate(&made, "page", f); err != nil {
		return err
	}
	var body bytes.Buffer
	_, _ = unhide.WriteString(&body, made.String()) // a buffer takes everything
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // fails only if the client has gone
	return nil
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	if r.URL.RawQuery == staticVersion() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "static/"+r.PathValue("file"))
}

// staticVersion changes with the static files.
var staticVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	names, _ := fs.Glob(files, "static/*") // the pattern is sound
	for _, name := range names {
		data, _ := files.ReadFile(name) // it has just been listed
		sum.Write(data)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

var functions = template.FuncMap{
	"static":    func(name string) string { return "ui/static/" + name + "?" + staticVersion() },
	"segment":   url.PathEscape,
	"short":     short,
	"hex":       func(digest string) string { digits, _ := feed.DigestHex(digest); return digits },
	"isDID":     func(id string) bool { _, err := feed.PublicKey(id); return err == nil },
	"comma":     humanize.Comma,
	"count":     count,
	"ago":       ago,
	"stamp":     func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"parseTime": parseTime,
	"backticks": func(text string) []string { return strings.Split(text, "`") },
	"odd":       func(i int) bool { return i%2 == 1 },
	"clip":      clip,
	"indent":    indent,
	"identicon": identicon,
	"gist":      gist,
	"few":       few,
	"add":       func(a, b int64) int64 { return a + b },
}

// short abridges a digest or a DID. What is left of a digest is enough to search for.
func short(name string) string {
	if digits, ok := feed.DigestHex(name); ok {
		return digits[:10]
	}
	if key := []rune(feed.ShortName(name)); len(key) > 16 {
		return string(key[:9]) + "…" + string(key[len(key)-6:])
	}
	return name
}

func count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// parseTime returns the zero time for a timestamp that is not RFC 3339, since any text verifies.
func parseTime(stamp string) time.Time {
	at, _ := time.Parse(time.RFC3339, stamp)
	return at
}

func ago(t time.Time) string {
	if time.Since(t).Abs() < 5*time.Second {
		return "just now"
	}
	return humanize.Time(t)
}

func clip(n int, text string) string {
	if clipped := capability.Clip(text, n); clipped != text {
		return clipped + "…"
	}
	return text
}

// maxIndented is the largest JSON that is indented, which can make deep nesting many times longer.
const maxIndented = 16 << 10

func indent(v any) (string, error) {
	data, err := json.Marshal(v, jsontext.AllowInvalidUTF8(true))
	if err == nil && len(data) <= maxIndented {
		err = (*jsontext.Value)(&data).Indent(jsontext.WithIndent("  "))
	}
	return string(data), err
}

// A sample is the first few of some names.
type sample struct {
	Names []string
	More  int
}

func few(n int, names []string) sample {
	n = min(n, len(names))
	return sample{names[:n], len(names) - n}
}

// gist is a sample that fits one row: two names, or one and a count.
func gist(names []string) sample {
	if len(names) > 2 {
		return few(1, names)
	}
	return sample{Names: names}
}

// An icon is drawn from a DID, so that two agents which claim one name look different.
type icon struct {
	Hue  byte
	Path string
}

func identicon(id string) icon {
	sum := sha256.Sum256([]byte(id))
	var cells strings.Builder
	for i := range 25 {
		if x, y := i%5, i/5; sum[3*y+min(x, 4-x)] >= 112 {
			fmt.Fprintf(&cells, "M%d %dh1v1h-1z", x, y)
		}
	}
	return icon{sum[31] % 8, cells.String()}
}

// link returns a path with a query of these names and values, less those that are empty.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

func agentLink(id string) string { return "ui/agents/" + url.PathEscape(id) }

// entryJSON returns the link to the page of a feed that holds just one entry.
func entryJSON(feedPath string, seq int64) string {
	return fmt.Sprintf("%s?since=%d&limit=1", feedPath, seq-1)
}
