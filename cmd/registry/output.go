package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Everything that a command prints goes through this file, so that no text of
// an agent's or a server's can act on the terminal.

// jsonFlag is embedded by commands that list or report.
type jsonFlag struct {
	JSON bool `help:"Print JSON."`
}

// print writes a value as JSON, or else calls text.
func (f jsonFlag) print(v any, text func() error) error {
	if f.JSON {
		return printJSON(v)
	}
	return text()
}

// failUnless returns the error of printing, or else fails a command whose output says that all is not well.
func failUnless(ok bool, printing error) error {
	if ok || printing != nil {
		return printing
	}
	return errReported
}

// printf writes a line to standard output.
func printf(format string, args ...any) { writeLine(os.Stdout, format, args) }

// notef writes a line to standard error.
func notef(format string, args ...any) { writeLine(os.Stderr, format, args) }

// writeLine escapes the strings and errors among args, and trusts the format.
func writeLine(w io.Writer, format string, args []any) {
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			args[i] = plain(arg)
		case error:
			args[i] = plain(arg.Error())
		}
	}
	_, _ = fmt.Fprintf(w, format+"\n", args...) // a closed pipe ends the process
}

func actsOnTerminal(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// plain writes control characters, line breaks included, as escapes.
func plain(s string) string {
	return escape(strings.ToValidUTF8(s, "\uFFFD"), func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func escape(s string, as func(rune) string) string {
	if !strings.ContainsFunc(s, actsOnTerminal) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if actsOnTerminal(r) {
			b.WriteString(as(r))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// plainJSON escapes the control characters that JSON lets stand in a string.
// The value stays the same.
func plainJSON(data []byte) string {
	return escape(string(data), func(r rune) string {
		if r == '\n' {
			return "\n"
		}
		return fmt.Sprintf(`\u%04x`, r)
	})
}

// printJSON writes a value to standard output, indented.
func printJSON(v any) error {
	data, err := json.Marshal(v, jsontext.WithIndent("  "), json.Deterministic(true))
	if err == nil {
		_, err = fmt.Println(plainJSON(data))
	}
	return err
}

// printTable writes rows to standard output, in aligned columns.
func printTable(rows [][]string) error {
	out := bufio.NewWriter(os.Stdout)
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = plain(row[i])
		}
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // Flush reports it
	}
	return cmp.Or(w.Flush(), out.Flush())
}

// printFields writes names and values, leaving out the empty values.
func printFields(rows [][]string) error {
	return printTable(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
}
