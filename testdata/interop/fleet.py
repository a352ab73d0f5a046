"""Publishes the corpus's agents with sm-feed, and follows a registry's log with it.

Usage: python fleet.py serve CORPUS_DIR
       python fleet.py follow REGISTRY_URL

serve prints a JSON list of its agents, and then answers on loopback. A POST to a
feed withdraws all its capabilities. follow prints the directory that it verified.
"""

import hashlib
import json
import sys
import threading
from collections.abc import Iterator
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import jcs  # type: ignore[import-untyped]
import sm_feed

Object = dict[str, Any]
TIME = "2027-01-01T00:00:00Z"


def digest(document: Object) -> str:
    return "sha256:" + hashlib.sha256(jcs.canonicalize(document)).hexdigest()


def described(corpus: Path) -> Iterator[tuple[str, dict[str, Object]]]:
    """Yields each agent's interface, and a document for each of its capabilities."""
    for line in (corpus / "a2a-cards.jsonl").read_bytes().splitlines():
        card = json.loads(line)
        yield "a2a", {skill["id"]: card for skill in card["skills"]}
    for line in (corpus / "mcp-tools.jsonl").read_bytes().splitlines():
        server = json.loads(line)
        skills = [{"id": tool["name"], **tool} for tool in server["tools"]]
        label = server["server"]
        yield "mcp", {s["id"]: {"label": label, "skills": [s]} for s in skills}


class Agent:
    def __init__(self, n: int, interface: str, offers: dict[str, Object]) -> None:
        seed = hashlib.sha256(str(n).encode()).digest()
        self.log = sm_feed.FeedLog(sm_feed.Identity.from_seed(seed))
        self.names = sorted(offers, key=str.encode)
        self.documents: dict[str, Object] = {}
        for name, document in offers.items():
            facts_hash = digest(document)
            self.documents[facts_hash.removeprefix("sha256:")] = document
            self.say("announced", name, interface=interface, facts_hash=facts_hash)

    def say(self, what: str, name: str, **fields: str) -> None:
        payload = {"type": f"agent/capability-{what}", "capability": name, **fields}
        self.log.append(payload, issued_at=TIME)


def serve(corpus: Path) -> None:
    agents = [Agent(n, *offers) for n, offers in enumerate(described(corpus))]
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            n, *rest = url.path.strip("/").split("/")
            agent, since = agents[int(n)], parse_qs(url.query).get("since")
            if rest[0] == "documents":
                self.answer(agent.documents[rest[1]])
                return
            with lock:
                page = agent.log.page(
                    int(since[0]) if since else None, generated_at=TIME
                )
            self.answer(page)

        def do_POST(self) -> None:
            agent = agents[int(self.path.split("/")[1])]
            with lock:
                for name in agent.names:
                    agent.say("withdrawn", name, reason="retired")
            self.answer({})

        def answer(self, value: Object) -> None:
            body = json.dumps(value).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, *_: object) -> None:
            """A registry drops a request for a document that is slow."""

    server = Server(("127.0.0.1", 0), Handler)
    listing = [
        {
            "url": f"http://127.0.0.1:{server.server_port}/{n}/feed",
            "feed_id": agent.log.page(None, generated_at=TIME)["feed_id"],
            "capabilities": agent.names,
        }
        for n, agent in enumerate(agents)
    ]
    print(json.dumps(listing), flush=True)
    server.serve_forever()


def follow(registry: str) -> None:
    connection = HTTPConnection(urlsplit(registry).netloc)

    def get(path: str) -> Any:
        connection.request("GET", path)
        return json.load(connection.getresponse())

    listed: dict[str, str] = {}
    query, prev_hash = "", None
    while (page := get("/feed?limit=250" + query))["entries"]:
        ok, reason, _ = sm_feed.verify_page(page, expected_prev_hash=prev_hash)
        if not ok:
            sys.exit(f"the reference refuses a page: {reason}")
        for entry in page["entries"]:
            payload = entry["payload"]
            if payload["type"] == "registry/agent-deregistered":
                del listed[payload["agent_id"]]
            elif "agent_id" in payload:
                listed[payload["agent_id"]] = payload["facts_hash"]
            query, prev_hash = f"&since={entry['seq']}", entry["entry_hash"]
    directory = {}
    for agent_id, facts_hash in listed.items():
        record = get("/documents/" + facts_hash.removeprefix("sha256:"))
        if digest(record) != facts_hash:
            sys.exit(f"the record of {agent_id} does not match its facts_hash")
        directory[agent_id] = [skill["id"] for skill in record["skills"]]
    print(json.dumps(directory))


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(Path(sys.argv[2]))
    else:
        follow(sys.argv[2])
