package nanda

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
)

// partBytes is how much of a long answer is held before it is sent.
const partBytes = 256 << 10

// A stream is an answer that is mostly one list, and is sent in parts.
type stream struct {
	routes
	w      http.ResponseWriter
	part   []byte
	buffer *partBuffer
	comma  string
	sent   int
}

// A partBuffer has room for a part, and for the usual item that fills it.
type partBuffer [partBytes + 64<<10]byte

var buffers = sync.Pool{New: func() any { return new(partBuffer) }}

func (s routes) newStream(w http.ResponseWriter, list string) *stream {
	buffer := buffers.Get().(*partBuffer)
	part, _ := jsontext.AppendQuote(append(buffer[:0], `{"registry_id":`...), s.Directory.Host) // it replaces invalid UTF-8
	return &stream{routes: s, w: w, buffer: buffer, part: fmt.Appendf(part, `,"generated_at":%q,%q:[`, feed.Timestamp(time.Now(), ""), list)}
}

func (st *stream) close() { buffers.Put(st.buffer) }

// item opens the list's next item.
func (st *stream) item() []byte {
	part := append(st.part, st.comma...)
	st.comma = ","
	return part
}

func (st *stream) full() bool { return len(st.part) >= partBytes }

// send reports whether the client is still there.
func (st *stream) send() bool {
	_, err := st.w.Write(st.part)
	st.sent, st.part = st.sent+len(st.part), st.part[:0]
	return err == nil
}

// end closes the list, and adds a number. After a failure it breaks the
// connection if need be, so that no client takes a part for the whole.
func (st *stream) end(r *http.Request, name string, n int64, err error) (any, error) {
	if err == nil {
		st.part = fmt.Appendf(st.part, `],%q:%d}`, name, n)
		st.send()
	} else if st.sent > 0 {
		_ = st.Problem(r.Context(), r.Pattern, err) // for the log
		panic(http.ErrAbortHandler)
	}
	return nil, err
}
