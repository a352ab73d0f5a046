"""The registry's job, done on the Python reference and sqlite3 with every core in use.

Usage: python pipeline.py ingest|verify PROCESSES < subscriptions.json

Worker processes fetch over kept-alive connections, verify, fold and make records. This
process signs the log, indexes the text and commits many feeds at a time, as durably as
the registry does. verify stops after the verifying. Start-up is not timed.
"""

import hashlib
import json
import sqlite3
import sys
import time
from collections.abc import Iterable
from functools import cache
from http.client import HTTPConnection
from multiprocessing import Pool
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import jcs  # type: ignore[import-untyped]
import sm_feed

Object = dict[str, Any]
TIME = "2027-01-01T00:00:00Z"
EVENTS_PER_COMMIT = 1000


class Result(NamedTuple):
    feed_id: str
    events: int
    pages: list[bytes]
    documents: list[tuple[str, bytes]]
    record: bytes
    endpoint: str
    texts: list[str]


@cache
def connection(host: str) -> HTTPConnection:
    return HTTPConnection(host)


def get(url: str) -> bytes:
    parts = urlsplit(url)
    server = connection(parts.netloc)
    server.request("GET", f"{parts.path}?{parts.query}")
    return server.getresponse().read()


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def read(subscription: Object) -> tuple[list[bytes], list[Object]]:
    """Returns a feed's pages and its verified entries."""
    pages: list[bytes] = []
    entries: list[Object] = []
    query, prev_hash = "", None
    while True:
        pages.append(get(subscription["url"] + query))
        page = json.loads(pages[-1])
        ok, reason, cursor = sm_feed.verify_page(page, expected_prev_hash=prev_hash)
        if not ok or not cursor or page["feed_id"] != subscription["feed_id"]:
            raise ValueError(reason)
        entries += page["entries"]
        if cursor["complete_to_head"]:
            return pages, entries
        query, prev_hash = f"?since={entries[-1]['seq']}", entries[-1]["entry_hash"]


def count(subscription: Object) -> int:
    return len(read(subscription)[1])


def fold(subscription: Object) -> Result:
    pages, entries = read(subscription)
    live: dict[str, Object] = {}
    for entry in entries:
        payload = entry["payload"]
        live.pop(payload["capability"], None)
        if payload["type"] == "agent/capability-announced":
            live[payload["capability"]] = payload
    beside = subscription["url"].removesuffix("feed") + "documents/"
    documents, skills = [], []
    card: Object = {}
    for name, payload in live.items():
        card = json.loads(get(beside + payload["facts_hash"].removeprefix("sha256:")))
        body = jcs.canonicalize(card)
        if digest(body) != payload["facts_hash"]:
            raise ValueError("a document does not match its hash")
        documents.append((payload["facts_hash"], body))
        skill = next(s for s in card["skills"] if s["id"] == name)
        skills.append({k: v for k, v in skill.items() if k != "examples"})
    offers = {
        name: {"interface": p["interface"], "facts_hash": p["facts_hash"]}
        for name, p in live.items()
    }
    record = {
        "id": subscription["feed_id"],
        "label": card["name"],
        "description": card["description"],
        "provider": card["provider"],
        "endpoints": {"static": [card["url"]]},
        "skills": sorted(skills, key=lambda s: s["id"]),
        "metadata": {"capabilities": offers, "source": entries[-1]["entry_hash"]},
    }
    texts = [
        " ".join([s["id"], s["name"], s["description"], *s["tags"]]) for s in skills
    ]
    body = jcs.canonicalize(record)
    return Result(
        record["id"], len(entries), pages, documents, body, card["url"], texts
    )


def write(results: Iterable[Result]) -> int:
    db = sqlite3.connect("registry.db")
    db.executescript("""
        PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        CREATE TABLE pages (feed TEXT, body BLOB);
        CREATE INDEX pages_by_feed ON pages (feed);
        CREATE TABLE documents (hash TEXT UNIQUE, body BLOB);
        CREATE TABLE agents (id TEXT UNIQUE, facts_hash TEXT UNIQUE, record BLOB);
        CREATE TABLE log (seq INTEGER PRIMARY KEY, entry TEXT);
        CREATE VIRTUAL TABLE search USING fts4(text, content='', tokenize=porter);
    """)
    log = sm_feed.FeedLog(sm_feed.Identity.from_seed(bytes(32)))
    events = committed = 0
    for r in results:
        facts_hash = digest(r.record)
        payload = {
            "type": "registry/agent-registered",
            "agent_id": r.feed_id,
            "facts_hash": facts_hash,
            "endpoint": r.endpoint,
        }
        entry = log.append(payload, issued_at=TIME)
        db.execute("INSERT INTO log VALUES (?, ?)", (entry["seq"], json.dumps(entry)))
        db.execute(
            "INSERT INTO agents VALUES (?, ?, ?)", (r.feed_id, facts_hash, r.record)
        )
        db.executemany(
            "INSERT INTO pages VALUES (?, ?)", [(r.feed_id, p) for p in r.pages]
        )
        db.executemany("INSERT OR IGNORE INTO documents VALUES (?, ?)", r.documents)
        db.executemany(
            "INSERT INTO search (docid, text) VALUES (?, ?)", enumerate(r.texts, events)
        )
        events += r.events
        if events - committed >= EVENTS_PER_COMMIT:
            db.commit()
            committed = events
    db.commit()
    return events


def main() -> None:
    subscriptions = json.load(sys.stdin)
    chunk = max(1, len(subscriptions) // 200)
    with Pool(int(sys.argv[2])) as pool:
        start = time.perf_counter()
        if sys.argv[1] == "ingest":
            events = write(pool.imap_unordered(fold, subscriptions, chunk))
        else:
            events = sum(pool.imap_unordered(count, subscriptions, chunk))
        print(json.dumps({"seconds": time.perf_counter() - start, "events": events}))


if __name__ == "__main__":
    main()
