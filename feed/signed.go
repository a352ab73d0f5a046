package feed

// A Signed is an entry or a head. Exactly one field is set.
type Signed struct {
	Entry *Entry
	Head  *Head
}

// Claims returns the hashes that the object gives for seqs of its feed. An
// entry also speaks for the one before it.
func (s Signed) Claims() []Position {
	switch e := s.Entry; {
	case e == nil:
		return []Position{s.Head.Position()}
	case e.Seq == 0:
		return []Position{e.Position()}
	default:
		return []Position{{e.Seq - 1, e.PrevHash}, e.Position()}
	}
}

func (s Signed) claimAt(seq int64) (hash string, ok bool) {
	for _, claim := range s.Claims() {
		if claim.Seq == seq {
			return claim.Hash, true
		}
	}
	return "", false
}

// FeedID returns the feed that the object says it belongs to.
func (s Signed) FeedID() string {
	if s.Entry != nil {
		return s.Entry.FeedID
	}
	return s.Head.FeedID
}

// Verify checks the object under its own feed_id.
func (s Signed) Verify() error {
	if s.Entry != nil {
		return s.Entry.Verify()
	}
	return s.Head.Verify()
}

// MarshalJSON returns the object's canonical form.
func (s Signed) MarshalJSON() ([]byte, error) {
	if s.Entry != nil {
		return s.Entry.MarshalJSON()
	}
	return s.Head.MarshalJSON()
}

// UnmarshalJSON reads an entry or a head, without verifying it.
func (s *Signed) UnmarshalJSON(data []byte) error {
	if versionOf(data) == HeadVersion {
		*s = Signed{Head: new(Head)}
		return s.Head.UnmarshalJSON(data)
	}
	*s = Signed{Entry: new(Entry)}
	return s.Entry.UnmarshalJSON(data)
}
