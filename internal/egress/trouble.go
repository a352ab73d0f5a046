package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/egress/guard"
)

// Explain names why a request or its answer failed. The message is fit for
// anyone to read: only the detail can hold an address or the server's words.
func Explain(err error) feedhttp.Trouble {
	if refusal, ok := errors.AsType[*feed.Error](err); ok {
		message := strings.ToUpper(refusal.Message[:1]) + refusal.Message[1:] + ". " + refusal.Reason.Advice()
		return feedhttp.Trouble{Code: string(refusal.Reason), Message: message}
	}
	t := feedhttp.Trouble{Detail: strings.ToValidUTF8(fmt.Sprintf("%.300s", err), "?")}
	answer, answered := errors.AsType[*feedhttp.Problem](err)
	network, isNetwork := errors.AsType[net.Error](err)
	switch {
	case answered:
		t.Code = "http_" + strconv.Itoa(answer.Status)
		t.Message = fmt.Sprintf("The server answered HTTP %d. %s", answer.Status, statusAdvice(answer.Status))
	case errors.Is(err, guard.ErrNotPublic):
		t.Code, t.Message = "address_refused", "The URL, or a redirect from it, leads to an address that is not public. "+
			"Use a public URL, or have the operator name the network in --allow-network."
	case errors.Is(err, guard.ErrRedirects):
		t.Code, t.Message = "too_many_redirects", fmt.Sprintf("The server redirects more than %d times. Use the final URL.", guard.MaxRedirects)
	case errors.Is(err, guard.ErrDowngrade):
		t.Code, t.Message = "insecure_redirect", "The server redirects from https to http. Its owner must keep to https; or use the final URL."
	case errors.Is(err, context.DeadlineExceeded) || isNetwork && network.Timeout():
		t.Code, t.Message = "timeout", "The server did not finish its answer in time. Check that it is up, and that it serves a long feed in partial pages."
	case errors.Is(err, io.ErrUnexpectedEOF):
		t.Code, t.Message = "truncated", "The server's answer broke off. Check the server and any proxy in front of it."
	case has[*net.DNSError](err):
		t.Code, t.Message = "unknown_host", "The URL's host name does not resolve. Check the URL and its DNS records."
	case has[*tls.CertificateVerificationError](err):
		t.Code, t.Message = "bad_certificate", "The server's TLS certificate is not valid. Its owner must renew or replace it."
	default:
		t.Code, t.Message = "unreachable", "The server could not be reached. Check the URL, and that the server is running."
	}
	return t
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func statusAdvice(status int) string {
	switch status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther:
		return "A POST cannot follow that redirect; use the final URL."
	case http.StatusUnauthorized, http.StatusForbidden:
		return "Check that the URL grants access."
	case http.StatusNotFound, http.StatusGone:
		return "Check the URL; if it has moved, add it again at the new one."
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return "It is asked again later, and no sooner than its Retry-After."
	}
	return "Check the server's own log."
}
