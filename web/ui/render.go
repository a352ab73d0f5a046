package ui

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"unicode"
)

//go:embed templates static
var files embed.FS

// templates holds each page's template, joined to the layout and its parts.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/layout/*.html"))
	joined := map[string]*template.Template{}
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is sound
	for _, name := range names {
		joined[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return joined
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
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, unhide.Replace(made.String())) // fails only if the client has gone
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
