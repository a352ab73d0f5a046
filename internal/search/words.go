package search

import (
	"hash/maphash"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/cases"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

const (
	// maxStemmed is the length in bytes past which a word is no English word.
	maxStemmed = 40
	// keptWords is how many stemmed words a reader remembers.
	keptWords = 1 << 17
)

// ignored is accents, Hebrew and Arabic vowel points, and invisible characters.
// The marks of the scripts from Devanagari on are part of the spelling.
var ignored = runes.Predicate(func(r rune) bool {
	return r < 0x900 && unicode.Is(unicode.Mn, r) || unicode.In(r, unicode.Cf, unicode.Variation_Selector)
})

// struck is the Latin letters whose accent Unicode does not take apart.
var struck = strings.NewReplacer("ø", "o", "ł", "l", "đ", "d", "ð", "d", "ħ", "h", "ı", "i", "æ", "ae", "œ", "oe")

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// plain returns text without accents, ligatures or width variants. It keeps case.
func plain(text string) string {
	if isASCII(text) {
		return text
	}
	// These transformers replace invalid UTF-8, and so cannot fail.
	text, _, _ = transform.String(transform.Chain(norm.NFKD, runes.Remove(ignored), norm.NFC), text)
	return text
}

// lower folds the case of plain text.
func lower(text string) string {
	if isASCII(text) {
		return strings.ToLower(text)
	}
	return struck.Replace(cases.Fold().String(text))
}

// A class is how a character takes part in words.
type class int

const (
	separator class = iota
	spaced          // in a script that puts spaces between words
	unspaced
)

func classOf(r rune) class {
	switch {
	case 'a' <= r|0x20 && r|0x20 <= 'z' || '0' <= r && r <= '9':
		return spaced
	case r < utf8.RuneSelf || !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark):
		return separator
	case r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar):
		return unspaced
	}
	return spaced
}

// eachRun calls next with each run of letters and digits of one class.
func eachRun(text string, next func(run string, c class)) {
	text = plain(text)
	start, current := 0, separator
	for i, r := range text {
		if c := classOf(r); c != current {
			if current != separator {
				next(text[start:i], current)
			}
			start, current = i, c
		}
	}
	if current != separator {
		next(text[start:], current)
	}
}

// humps returns the parts of a camelCase word, or nil if it is in one piece.
// An acronym is a part: "parseHTMLPages" has three, and "PDFs" has one.
func humps(word string) (parts []string) {
	if len(word) > 2*maxStemmed || !strings.ContainsFunc(word[1:], unicode.IsUpper) {
		return nil
	}
	letters := []rune(word)
	start := 0
	for i := 1; i < len(letters); i++ {
		rest := letters[i+1:]
		opensWord := len(rest) > 1 && unicode.IsLower(rest[0]) && unicode.IsLower(rest[1]) ||
			len(rest) > 0 && unicode.IsLower(rest[0]) && rest[0] != 's'
		if unicode.IsUpper(letters[i]) && (unicode.IsLower(letters[i-1]) || opensWord) {
			parts, start = append(parts, string(letters[start:i])), i
		}
	}
	if parts == nil {
		return nil
	}
	return append(parts, string(letters[start:]))
}

// eachPair calls next with each character of a run, and the pair that it
// opens. The last opens none, so its pair is "".
func eachPair(run string, next func(single, pair string)) {
	for run != "" {
		_, one := utf8.DecodeRuneInString(run)
		if _, two := utf8.DecodeRuneInString(run[one:]); two > 0 {
			next(run[:one], run[:one+two])
		} else {
			next(run, "")
		}
		run = run[one:]
	}
}

// A word is a run of a spaced script, as the index knows it.
type word struct {
	term term
	stop bool // it says nothing alone, as "the" does
}

func newWord(run string) word {
	folded := lower(run)
	w := word{stop: english.IsStopWord(folded)}
	if len(folded) <= maxStemmed && isASCII(folded) {
		folded = english.Stem(folded, true)
		// The stemmer leaves the plural of an acronym that has no vowel, as "pdfs".
		if len(folded) > 3 && !strings.ContainsAny(folded, "aeiouy") {
			folded = strings.TrimSuffix(folded, "s")
		}
	}
	w.term = newTerm(words, folded)
	return w
}

// A reader turns text into terms. It remembers words, since stemming one costs
// fifty times as much as looking it up. It is for one goroutine at a time.
type reader struct {
	// known holds each word in the place that its hash gives, until another takes that.
	// The seed is random, so that no agent can make its word pass for another.
	known [keptWords]struct {
		hash uint64
		word
	}
	seed maphash.Seed
	seen map[term]sighting // in the record being read
}

func newReader() *reader { return &reader{seed: maphash.MakeSeed(), seen: map[term]sighting{}} }

var readers = sync.Pool{New: func() any { return newReader() }}

func (r *reader) word(run string) word {
	hash := maphash.String(r.seed, run)
	known := &r.known[hash%keptWords]
	if known.hash != hash {
		known.hash, known.word = hash, newWord(run)
	}
	return known.word
}
