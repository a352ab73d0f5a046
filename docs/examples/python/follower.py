"""Follow a registry's log with sm-feed, and print each entry as a line of JSON.

Usage: python follower.py FEED_URL DID CURSOR_FILE [--once]
"""

import argparse
import json
import os
import sys
import time
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, TypedDict

from sm_feed import verify_page

Json = dict[str, Any]


class Cursor(TypedDict):
    """All that is kept between pages."""

    first_id: str  # the DID that was asked for
    feed_id: str  # the DID that signs now, after any key rotation
    seq: int
    entry_hash: str | None
    head: Json | None


def advance(cursor: Cursor, page: Json) -> Cursor:
    """Verify a page and return the cursor after it, or raise ValueError."""
    ok, reason, after = verify_page(
        page, expected_prev_hash=cursor["entry_hash"], expected_head=cursor["head"]
    )
    if not ok:
        raise ValueError(reason)
    # verify_page accepts a page of any key.
    if page["feed_id"] != cursor["feed_id"]:
        raise ValueError("feed_id_mismatch")
    if not page["entries"]:
        # Here sm-feed's cursor jumps to the head, past entries that were never read.
        if page["head"] and page["head"]["seq"] > cursor["seq"]:
            raise ValueError("the server withholds entries")
        return cursor
    if after is None or page["entries"][0]["seq"] != cursor["seq"] + 1:
        raise ValueError("non_contiguous_seq")
    last = page["entries"][-1]
    moved = cursor.copy()
    moved["seq"], moved["entry_hash"] = last["seq"], last["entry_hash"]
    moved["head"] = after["head"]
    # A registry's rotation entry is the last that its old key signs.
    if last["payload"]["type"] == "feed/key-rotation":
        moved["feed_id"], moved["head"] = last["payload"]["successor_feed_id"], None
    return moved


def pull(url: str, since: int, wait: str) -> Json:
    """Fetch the page after a seq. The server waits for news up to `wait`."""
    query = urllib.parse.urlencode({"since": since, "wait": wait})
    with urllib.request.urlopen(f"{url}?{query}", timeout=60) as response:
        page: Json = json.load(response)
    return page


def load(path: Path, did: str) -> Cursor:
    """Read the cursor. Without a file, it is the start of the feed."""
    if not path.exists():
        return Cursor(first_id=did, feed_id=did, seq=-1, entry_hash=None, head=None)
    cursor: Cursor = json.loads(path.read_bytes())
    if did not in (cursor.get("first_id"), cursor.get("feed_id")):
        raise ValueError(f"{path} is not a cursor of {did}")
    return cursor


def save(path: Path, cursor: Cursor) -> None:
    """Replace the file, so that a crash leaves the old cursor or the new."""
    temporary = path.with_name(path.name + ".new")
    with temporary.open("w") as file:
        json.dump(cursor, file)
        file.flush()
        os.fsync(file.fileno())
    temporary.replace(path)


def follow(url: str, did: str, path: Path, once: bool) -> None:
    """Print entries, and only then save the cursor: a crash repeats, never skips."""
    cursor = load(path, did)
    while True:
        page = pull(url, cursor["seq"], "0s" if once else "30s")
        cursor = advance(cursor, page)
        if page["entries"]:
            print(*map(json.dumps, page["entries"]), sep="\n", flush=True)
            save(path, cursor)
        elif once:
            return
        else:
            time.sleep(1)  # in case the server does not wait


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Follow a registry's log.")
    parser.add_argument("url")
    parser.add_argument("did")
    parser.add_argument("cursor", type=Path)
    parser.add_argument("--once", action="store_true", help="stop at the head")
    args = parser.parse_args()
    try:
        follow(args.url, args.did, args.cursor, args.once)
    except (OSError, ValueError) as error:
        sys.exit(f"follower: {error}")
