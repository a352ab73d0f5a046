"""Keep an agent's feed with sm-feed, and write it out for a static host.

Usage: python agent.py STATE_DIR SITE_DIR FEED_URL CARD_FILE

Each run makes the feed say what the A2A card says, and prints the feed's DID.
"""

import fcntl
import hashlib
import json
import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jcs  # type: ignore[import-untyped]
from sm_feed import FeedLog, Identity

Json = dict[str, Any]
ANNOUNCED, WITHDRAWN = "agent/capability-announced", "agent/capability-withdrawn"


def replace(path: Path, data: bytes) -> None:
    """Replace a file so that a crash leaves the old one or the new."""
    draft = path.with_suffix(".new")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file)
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def describe(card: Json, documents: Path) -> dict[str, str]:
    """Publish a document for each skill, and return their digests."""
    digests = {}
    for skill in card["skills"]:
        document = jcs.canonicalize({**card, "skills": [skill]})
        digits = hashlib.sha256(document).hexdigest()
        replace(documents / digits, document)
        digests[skill["id"]] = "sha256:" + digits
    return digests


def changes(entries: list[Json], feed_url: str, wanted: dict[str, str]) -> list[Json]:
    """Return the payloads that take the feed from what it says to what is wanted."""
    live: dict[str, str] = {}
    located = None
    for payload in (entry["payload"] for entry in entries):
        if payload["type"] == ANNOUNCED:
            live[payload["capability"]] = payload["facts_hash"]
        elif payload["type"] == WITHDRAWN:
            del live[payload["capability"]]
        else:
            located = payload["url"]
    payloads = []
    if located != feed_url:
        payloads.append({"type": "agent/feed-located", "url": feed_url})
    for name, digest in wanted.items():
        if live.get(name) != digest:
            offer = {"capability": name, "interface": "a2a", "facts_hash": digest}
            payloads.append({"type": ANNOUNCED, **offer})
    for name in sorted(live.keys() - wanted.keys()):
        payloads.append({"type": WITHDRAWN, "capability": name, "reason": "retired"})
    return payloads


def sync(state_dir: Path, site: Path, feed_url: str, card: Json) -> str:
    """Append what differs, publish the feed, and return its DID."""
    # One file holds the key and the log, so the key never signs without its log.
    path = state_dir / "state.json"
    state: Json = {"seed": os.urandom(32).hex(), "entries": []}
    if path.exists():
        state = json.loads(path.read_bytes())
    elif (site / "feed").exists():
        sys.exit(f"{site} has a feed, but {path} is missing")
    identity = Identity.from_seed(bytes.fromhex(state["seed"]))
    entries = state["entries"]
    log = FeedLog(identity, list(entries))
    now = datetime.now(UTC).isoformat()
    for payload in changes(entries, feed_url, describe(card, site / "documents")):
        entries.append(log.append(payload, issued_at=now))
    # Save before publishing: an entry that gets out and is then lost forks the feed.
    replace(path, json.dumps(state).encode())
    replace(site / "feed", json.dumps(log.page(None, generated_at=now)).encode())
    return str(identity.did)


def main() -> None:
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    state_dir, site = Path(sys.argv[1]), Path(sys.argv[2])
    card = json.loads(Path(sys.argv[4]).read_bytes())
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    (site / "documents").mkdir(parents=True, exist_ok=True)
    with (state_dir / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(sync(state_dir, site, sys.argv[3], card))


if __name__ == "__main__":
    main()
