"""Follows a feed with the reference library, across rotations, and prints its fold.

Usage: reference.py URL DID. Checkpoints and documents are checked on the way.
"""

import hashlib
import json
import sys
import urllib.request
from typing import Any
from urllib.parse import urljoin

import jcs  # type: ignore[import-untyped]
import sm_feed

url, did = sys.argv[1:]


def get(path: str) -> bytes:
    with urllib.request.urlopen(urljoin(url, path)) as response:
        return bytes(response.read())


def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def document(digest: str) -> Any:
    data = get("documents/" + digest.removeprefix("sha256:"))
    assert digest_of(data) == digest
    return json.loads(data)


live: dict[str, Any] = {}
path, seq, tip, head = "feed", -1, None, None
while True:
    page = json.loads(get(f"{path}?limit=3&since={seq}"))
    assert page["feed_id"] == did
    first = page["entries"][0]
    if first["seq"] > seq + 1:
        ok, reason, anchor = sm_feed.adopt_checkpoint(first)
        assert ok and anchor, reason
        live, tip = document(anchor.state_digest), first["prev_hash"]
    ok, reason, cursor = sm_feed.verify_page(
        page, expected_prev_hash=tip, expected_head=head
    )
    assert ok and cursor, reason
    seq, tip, head = cursor["seq"], cursor["entry_hash"], cursor["head"]
    for entry in page["entries"]:
        payload = entry["payload"]
        if payload["type"] == "agent/capability-announced":
            offer = {key: payload[key] for key in ("interface", "facts_hash")}
            live[payload["capability"]] = offer
        elif payload["type"] == "agent/capability-withdrawn":
            del live[payload["capability"]]
        elif sm_feed.is_checkpoint(entry):
            assert sm_feed.adopt_checkpoint(entry)[0]
            assert payload["state_digest"] == digest_of(jcs.canonicalize(live))
    if payload["type"] == "feed/key-rotation":
        assert payload["effective_from_seq"] == seq + 1
        did, head = payload["successor_feed_id"], None
        path = did.removeprefix("did:key:") + "/feed"
    elif cursor["complete_to_head"]:
        break

for name, offer in live.items():
    assert document(offer["facts_hash"])["skills"][0]["id"] == name
print(json.dumps(live))
