package search

import (
	"encoding/binary"
	"iter"
	"strings"

	"github.com/cespare/xxhash/v2"

	"verifeed/feed"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// maxWords bounds the distinct words that one agent adds to the index. Its
// capabilities share them equally, and each keeps its names and tags first.
const maxWords = 32_000

// A Field is something that agents can be filtered and counted by.
type Field uint8

const (
	opening Field = iota // not a field: it opens a document
	words

	// Capability is a capability's name.
	Capability
	// Interface is a capability's interface.
	Interface
	// Tag is one of a capability's tags, whatever its case and accents.
	Tag
	// Card is "true" for an agent that has an A2A card, and otherwise "false".
	Card
	endpoint
)

// A term is a stemmed word or a field's value: 60 bits of its hash, 3 for the
// field, and the [prominent] bit. For a hash, an opening has its document's
// length, and above that the first has its agent's breadth.
//
// Terms are stored, so a change to how they are made is a change of schema.
type term uint64

// prominent marks a word of a name or tag.
const prominent term = 1

func newTerm(field Field, value string) term {
	switch field {
	case Tag:
		value = lower(plain(value))
	case endpoint:
		value = strings.TrimSuffix(value, "/")
	}
	return term(xxhash.Sum64String(value))<<4 | term(field)<<1
}

func (t term) field() Field { return Field(t >> 1 & 7) }
func (t term) key() term    { return t &^ prominent }
func (t term) length() int  { return int(uint32(t) >> 4) }
func (t term) breadth() int { return int(t >> 32) }

func encode(terms []term) []byte {
	data := make([]byte, 0, 8*len(terms))
	for _, t := range terms {
		data = binary.LittleEndian.AppendUint64(data, uint64(t))
	}
	return data
}

func decode(terms []term, data []byte) []term {
	for ; len(data) >= 8; data = data[8:] {
		terms = append(terms, term(binary.LittleEndian.Uint64(data)))
	}
	return terms
}

// values yields the fields of a record's document: 0 is the agent's own, and
// each skill's follows.
func values(record *registry.Record, document int) iter.Seq2[Field, string] {
	return func(yield func(Field, string) bool) {
		if document == 0 {
			card := "false"
			if record.HasCard() {
				card = "true"
			}
			_ = yield(Card, card) && record.Endpoint() != "" && yield(endpoint, record.Endpoint())
			return
		}
		skill := &record.Skills[document-1]
		more := yield(Capability, skill.ID) && yield(Interface, record.Metadata.Basis.Capabilities[skill.ID].Interface)
		for _, tag := range skill.Tags {
			more = more && yield(Tag, tag)
		}
	}
}

// analyze appends a record's documents to terms: the agent's own, and then one
// for each skill. Each is an opening and then distinct terms.
func analyze(terms []term, record *registry.Record) []term {
	r := readers.Get().(*reader)
	defer readers.Put(r)
	return r.analyze(terms, record)
}

func (r *reader) analyze(terms []term, record *registry.Record) []term {
	clear(r.seen)
	d, first := draft{reader: r, terms: terms}, len(terms)
	for i := range len(record.Skills) + 1 {
		d.open(maxWords / (len(record.Skills) + 1))
		if i == 0 {
			d.agent(record)
		} else {
			d.skill(&record.Skills[i-1])
		}
		for field, value := range values(record, i) {
			d.add(newTerm(field, value))
		}
		d.terms[d.start] = term(d.length+padding*max(0, d.claims-usualClaims)) << 4
	}
	d.terms[first] |= term(d.breadth) << 32
	return d.terms
}

// A draft is a document being read. A word counts once, in its most prominent
// place, and every repeat adds to the length: stuffing only loses.
type draft struct {
	*reader
	terms               []term
	start, length, room int
	claims              int // its prominent words
	breadth             int // the agent's distinct words, with those that are prominent counted more
}

// A sighting is where an agent last had a term, and whether it was ever prominent.
type sighting struct {
	end       int // in the draft's terms
	prominent bool
}

func (d *draft) open(room int) {
	d.start, d.length, d.claims, d.room = len(d.terms), 0, 0, room
	d.terms = append(d.terms, 0)
}

func (d *draft) agent(record *registry.Record) {
	if record.Label != feed.ShortName(record.ID) {
		d.read(record.Label, prominent)
	}
	if record.AgentName != record.Label {
		d.read(record.AgentName, prominent)
	}
	d.read(record.Metadata.Basis.Alias, prominent)
	d.read(record.Provider.Name, 0)
	d.read(record.Description, 0)
}

func (d *draft) skill(skill *capability.Skill) {
	d.read(skill.ID, prominent)
	d.read(skill.Name, prominent)
	for _, tag := range skill.Tags {
		d.read(tag, prominent)
	}
	d.read(skill.Description, 0)
}

// read adds text. Stop words are kept only in names and tags, which may have no other.
func (d *draft) read(text string, place term) {
	eachRun(text, func(run string, c class) {
		if c == unspaced {
			eachPair(run, func(single, pair string) {
				d.length++
				if pair != "" {
					d.addWord(newTerm(words, pair) | place)
				}
				d.addWord(newTerm(words, single) | place)
			})
			return
		}
		w := d.word(run)
		if w.stop && place != prominent {
			return
		}
		parts := humps(run)
		d.length += max(1, len(parts))
		d.addWord(w.term | place)
		for _, part := range parts {
			d.addWord(d.word(part).term | place)
		}
	})
}

func (d *draft) addWord(t term) {
	if len(d.terms)-d.start <= d.room {
		d.add(t)
	}
}

func (d *draft) add(t term) {
	last := d.seen[t.key()]
	if last.end > d.start {
		return
	}
	if last.end == 0 && t.field() == words {
		d.breadth++
	}
	if t&prominent != 0 {
		if d.claims++; !last.prominent {
			d.breadth += claimBreadth
		}
	}
	d.terms = append(d.terms, t)
	d.seen[t.key()] = sighting{len(d.terms), last.prominent || t&prominent != 0}
}
