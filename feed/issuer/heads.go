package issuer

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
)

const formatVersion = 1

// A span is one key's entries, which lie together in the log.
type span struct {
	Head  feed.Head `json:"head"`
	First int64     `json:"first_seq"`   // held
	From  int64     `json:"served_from"` // above First once pruned
	Start int64     `json:"start"`       // offsets in the log
	End   int64     `json:"end"`
}

// heads is the content of the heads file.
type heads struct {
	Version int    `json:"version"`
	Keys    []span `json:"keys"`
}

func parseHeads(data []byte) ([]span, error) {
	var format struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(data, &format) == nil && format.Version > formatVersion {
		return nil, fmt.Errorf("has format %d and this program knows %d; run the newer release that wrote it", format.Version, formatVersion)
	}
	var h heads
	sound := json.Unmarshal(data, &h) == nil && h.Version == formatVersion && len(h.Keys) > 0
	var end int64
	for _, s := range h.Keys {
		sound = sound && s.Start == end && s.Start < s.End && 0 <= s.First && s.First <= s.From && s.From <= s.Head.Seq
		end = s.End
	}
	if !sound {
		return nil, errors.New("is damaged; restore the feed into an empty directory")
	}
	return h.Keys, nil
}
