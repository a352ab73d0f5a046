package feedhttp

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const problemType = "application/problem+json"

// A Problem is an HTTP refusal, as RFC 9457 writes it, with a stable code.
// One that a client has read holds the server's text, which may be anything.
type Problem struct {
	Title      string        `json:"title"`
	Status     int           `json:"status"`
	Code       string        `json:"code" doc:"A stable name for the cause"`
	Detail     string        `json:"detail" doc:"The cause, and what to do next"`
	Seq        *int64        `json:"seq,omitempty" doc:"On a push that starts too late: the last seq held, or -1"`
	Reason     string        `json:"reason,omitempty" doc:"On an agent that is gone: why it was deregistered"`
	Successor  string        `json:"successor,omitempty" doc:"On an agent that is gone: the DID that its key rotation named"`
	RetryAfter time.Duration `json:"-"`
}

// NewProblem returns a problem whose detail is formatted.
func NewProblem(status int, code, format string, args ...any) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Code: code, Detail: fmt.Sprintf(format, args...)}
}

func (p *Problem) Error() string {
	answer := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", p.Status, http.StatusText(p.Status)))
	if p.Code == "" {
		return answer
	}
	return fmt.Sprintf("%s (%s, %s)", p.Detail, p.Code, answer)
}

// StatusOf returns the HTTP status of the [*Problem] in err's chain, or 0.
func StatusOf(err error) int {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p.Status
	}
	return 0
}

// GetStatus returns the HTTP status. With GetHeaders and ContentType, it lets a
// Huma handler return a problem as its error.
func (p *Problem) GetStatus() int { return p.Status }

// GetHeaders returns the headers that go with the problem.
func (p *Problem) GetHeaders() http.Header {
	header := http.Header{}
	if p.RetryAfter > 0 {
		header.Set("Retry-After", strconv.FormatInt(int64((p.RetryAfter+time.Second-1)/time.Second), 10))
	}
	if p.Status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	return header
}

// ContentType returns the media type of a problem.
func (*Problem) ContentType(string) string { return problemType }

// WriteError answers with the [*Problem] in err's chain, or else with a 500
// that says nothing of err.
func WriteError(w http.ResponseWriter, err error) {
	p, ok := errors.AsType[*Problem](err)
	if !ok {
		p = NewProblem(http.StatusInternalServerError, "internal_error", "The server failed; its log has the cause.")
	}
	maps.Copy(w.Header(), p.GetHeaders())
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(p.Status)
	_ = json.MarshalWrite(w, p, jsontext.AllowInvalidUTF8(true)) // fails only if the client has gone
}

func readProblem(resp *http.Response) *Problem {
	defer resp.Body.Close()
	var p Problem
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 16<<10))
	if !strings.HasPrefix(resp.Header.Get("Content-Type"), problemType) || json.Unmarshal(body, &p) != nil {
		p = Problem{}
	}
	p.Status = resp.StatusCode
	if to, err := resp.Location(); err == nil && p.Status/100 == 3 {
		p.Code, p.Detail = "redirected", fmt.Sprintf("The server redirects to %.80q, where this request cannot follow. Give the final URL.", to.Scheme+"://"+to.Host)
	}
	after := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		p.RetryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		p.RetryAfter = max(time.Until(at), 0)
	}
	return &p
}
