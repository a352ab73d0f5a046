package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"verifeed/feed"
	"verifeed/feed/feedtest"
)

func TestCursorSurvivesAWindowsEditor(t *testing.T) {
	log, path := feedtest.New("log"), filepath.Join(t.TempDir(), "cursor")
	e := log.Append(map[string]string{"type": "note"})
	text := fmt.Sprintf("{\r\n\"format\": 1,\r\n\"place\": {\"feed_id\": %q, \"at\": {\"seq\": 0, \"entry_hash\": %q}}}\r\n", log.ID(), e.Hash)
	for _, as := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		data, _ := as.NewEncoder().Bytes([]byte(text))
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if c, err := openCursor(path, log.ID(), false); err != nil || c.Place.At != e.Position() {
			t.Errorf("%v: got %+v, %v", as, c, err)
		}
	}
}

func FuzzParseCursor(f *testing.F) {
	log := feedtest.New("log")
	log.Append(map[string]string{"type": "note"})
	cursor := cursorFile{Format: cursorFormat}
	cursor.Place.Cursor, _ = feed.Cursor{FeedID: log.ID()}.Verify(log.Page(feed.NoSeq, 0))
	seed, _ := json.Marshal(&cursor)
	if _, err := parseCursor(seed); err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add([]byte(`{"format":1,"capabilities":true,"running":true,"agents":{"a":{"routable":true}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseCursor(data)
		if err != nil {
			return
		}
		c.Replay()
		if data, err = json.Marshal(c); err == nil {
			_, err = parseCursor(data)
		}
		if err != nil {
			t.Fatalf("what was read cannot be saved and read again: %v", err)
		}
	})
}
