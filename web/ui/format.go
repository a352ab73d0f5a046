package ui

import (
	"crypto/sha256"
	"fmt"
	"html/template"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
	"verifeed/web"
)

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
	"phrases":   func(text string) [][]string { return phrase.FindAllStringSubmatch(text, -1) },
	"clip":      func(n int, text string) string { return web.Abridge(text, n) },
	"indent":    indent,
	"identicon": identicon,
	"gist":      gist,
	"few":       few,
	"add":       func(a, b int64) int64 { return a + b },
}

// phrase is the next part of a message: a command between backticks, which it
// captures, or else text. What a message quotes is someone else's, and so only text.
var phrase = regexp.MustCompile("`([^`]+)`|" + `"(?:[^"\\]|\\.)*"|` + "[^`\"]+|.")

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

func count(n int64, noun string) string { return english.Plural(int(n), noun, "") }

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
	return (&url.URL{Path: path, RawQuery: web.Query(pairs...).Encode()}).String()
}

func agentLink(id string) string { return "ui/agents/" + url.PathEscape(id) }

// entryJSON returns the link to the page of a feed that holds just one entry.
func entryJSON(feedPath string, seq int64) string {
	return fmt.Sprintf("%s?since=%d&limit=1", feedPath, seq-1)
}
