package aggregator

import (
	"cmp"
	"slices"

	"verifeed/internal/bus"
	"verifeed/profiles/capability"
)

// offer takes documents, which are kept if the fold names them once it settles.
func (s *subscription) offer(documents []bus.Document) error {
	if s.offered == nil {
		s.offered = map[string][]byte{}
	}
	for _, d := range documents {
		s.offered[d.Digest] = d.Body
	}
	return s.loadFold()
}

// A shelf is a feed's documents while its record is made.
type shelf struct {
	*subscription
	stored map[string]bool // the digests that it named before, and whether each is in hand
	last   struct {
		digest string
		facts  *capability.Facts
	}
	err error
}

func (s *subscription) openShelf() (*shelf, error) {
	stored, err := s.tx.Documents(s.N)
	return &shelf{subscription: s, stored: stored}, err
}

// body returns a document, from whichever feed has it, and keeps a copy for this one.
func (sh *shelf) body(digest string) []byte {
	body, offered := sh.offered[digest]
	inHand, named := sh.stored[digest]
	var err error
	if !offered && (inHand || !named) {
		body, err = sh.tx.Document(digest)
	}
	if !inHand && (body != nil || !named) && err == nil {
		sh.stored[digest] = body != nil
		sh.charge(len(body))
		err = sh.tx.PutDocument(sh.N, digest, body)
	}
	sh.err = cmp.Or(sh.err, err)
	return body
}

// facts remembers the last document, which a record may ask for twice.
func (sh *shelf) facts(digest string) *capability.Facts {
	if sh.last.digest != digest {
		sh.last.digest, sh.last.facts = digest, nil
		if body := sh.body(digest); body != nil {
			sh.last.facts = capability.ReadFacts(body)
		}
	}
	return sh.last.facts
}

// close deletes the documents that are no longer named, and counts the missing.
func (sh *shelf) close() error {
	named := sh.fold.Documents()
	if sh.Snapshot != "" && !slices.Contains(named, sh.Snapshot) {
		named = append(named, sh.Snapshot)
	}
	sh.Missing = 0
	for _, digest := range named {
		if !sh.stored[digest] {
			sh.Missing++
		}
		delete(sh.stored, digest)
	}
	for digest := range sh.stored {
		sh.err = cmp.Or(sh.err, sh.tx.DeleteDocument(sh.N, digest))
	}
	return sh.err
}
