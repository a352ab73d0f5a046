package nodetest

import (
	"io"
	"net/http"

	"github.com/go-json-experiment/json"

	"verifeed/internal/resource"
)

// Receiver is a webhook's receiver that echoes challenges, and passes on each page.
func Receiver(take func(page []byte)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var asked resource.Challenge
		switch body, err := io.ReadAll(r.Body); {
		case err != nil:
			w.WriteHeader(http.StatusBadRequest)
		case json.Unmarshal(body, &asked) == nil && asked.Type == resource.ChallengeType:
			_, _ = io.WriteString(w, asked.Challenge) // the sender sees a failure
		default:
			take(body)
		}
	}
}
