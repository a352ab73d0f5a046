package feed

// Limits on what is read and written.
const (
	MaxPageSize  = 64 << 20  // bytes of a page
	MaxEntrySize = 256 << 10 // bytes of an entry, as sent and in canonical form
	MaxDepth     = 64        // nested objects and arrays in an entry or a document
	MaxSeq       = 1<<53 - 1 // RFC 8785 numbers are doubles
)

// maxHeadSize bounds a head or a cosignature, which subscribers store. A usual head is 350 bytes.
const maxHeadSize = 4 << 10

// tooLarge refuses what is past a limit of whole KiB or MiB.
func tooLarge(seq int64, what string, limit int) error {
	if limit < 1<<20 {
		return refuse(TooLarge, seq, "%s is larger than the limit of %d KiB", subject(what, seq), limit>>10)
	}
	return refuse(TooLarge, seq, "%s is larger than the limit of %d MiB", subject(what, seq), limit>>20)
}

func tooDeep() error { return refuse(TooDeep, NoSeq, "the JSON nests more than %d deep", MaxDepth) }
