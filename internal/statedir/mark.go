package statedir

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"

	"verifeed/feed"
	"verifeed/internal/durable"
)

const markFile = "mark"

// The mark's file has two slots, each a disk block of its own, written in turn
// and in place. A torn write spares the other slot, and a full disk both.
const slotSize = 4096

var blankSlot, overruledSlot = slotOf(nil), slotOf([]byte("overruled"))

func slotOf(text []byte) []byte {
	slot := append(bytes.Repeat([]byte(" "), slotSize-1), '\n')
	copy(slot, text)
	return slot
}

// A Mark is the last head of our log that anyone may have seen. A database
// that does not hold that entry must not be signed on: it would fork the log.
// The head's own signature is its checksum.
type Mark struct {
	path  string
	wrap  durable.Wrapper
	head  *feed.Head
	next  int64 // the slot that does not hold head
	lost  error
	doubt error // why a later head than this may have been released
}

// ResetMark records that nothing has been released, for a log that starts afresh.
func (d *Dir) ResetMark() error {
	return durable.WriteFile(d.file(markFile), bytes.Repeat(blankSlot, 2))
}

// ReadMark reads the mark of a state directory that another process may hold.
func ReadMark(dir string) *Mark { return (&Dir{path: dir}).Mark() }

// Mark reads the mark.
func (d *Dir) Mark() *Mark {
	m := &Mark{path: d.file(markFile), wrap: d.WrapWrite}
	data, err := os.ReadFile(m.path)
	if err != nil || len(data) != 2*slotSize {
		m.lost = fmt.Errorf("the mark %s is missing or cut short", m.path)
		return m
	}
	m.lost = fmt.Errorf("the mark %s is damaged", m.path)
	for i := range int64(2) {
		slot := data[i*slotSize:][:slotSize]
		if head, err := feed.ParseHead(slot); err == nil && head.Verify() == nil {
			if m.lost = nil; m.head == nil || head.Seq > m.head.Seq {
				m.head, m.next = &head, 1-i
			}
		} else if bytes.Equal(slot, blankSlot) {
			m.lost = nil
		} else if bytes.Equal(slot, overruledSlot) {
			m.doubt = fmt.Errorf("the mark %s was out of date when a head of the log arrived from elsewhere", m.path)
		} else {
			m.doubt = fmt.Errorf("half of the mark %s is damaged", m.path)
		}
	}
	return m
}

// Head returns the marked head: nil if nothing has been released, and an error
// if the mark cannot say.
func (m *Mark) Head() (*feed.Head, error) { return m.head, m.lost }

// Certain is [Mark.Head] for when no database can vouch for it. An unreadable
// slot may then be a later head that has decayed, rather than a torn write.
func (m *Mark) Certain() (*feed.Head, error) { return m.head, cmp.Or(m.lost, m.doubt) }

// Advance marks a head, and returns once that is on disk.
func (m *Mark) Advance(head *feed.Head) error {
	err := m.wrap.Do(durable.Mark, func() error { return m.write(slotOf(head.AppendJSON(nil))) })
	if err == nil {
		m.head, m.next = head, 1-m.next
	}
	return err
}

func (m *Mark) write(slot []byte) error {
	// Opening it each time notices a state directory that has been taken away.
	file, err := os.OpenFile(m.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(slot, m.next*slotSize)
	return errors.Join(err, file.Sync(), file.Close())
}

// Overrule marks a head of ours that the database contradicts, whatever its seq.
// Whoever brought it may not have seen the last, so the mark is no longer certain.
func (m *Mark) Overrule(head *feed.Head) error {
	if err := m.write(overruledSlot); err != nil {
		return err
	}
	m.next = 1 - m.next
	return m.Advance(head)
}
