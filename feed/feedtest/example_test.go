package feedtest_test

import (
	"fmt"

	"verifeed/feed"
	"verifeed/feed/feedtest"
)

func ExampleFeed_Branch() {
	honest := feedtest.New("an agent")
	honest.Append(map[string]string{"type": "opened"})
	forked := honest.Branch(1)
	honest.Append(map[string]string{"type": "closed"})
	forked.Append(map[string]string{"type": "still open"})

	cursor, err := feed.Cursor{FeedID: honest.ID()}.Verify(honest.Page(feed.NoSeq, 0))
	fmt.Println(cursor.At.Seq, err)
	_, err = cursor.Verify(forked.Page(cursor.At.Seq, 0))
	fmt.Println(feed.ReasonOf(err), feed.ForkOf(err).Seq)
	// Output:
	// 1 <nil>
	// head_conflict_at_pinned_seq 1
}
