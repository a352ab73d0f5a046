"""Puts questions to the reference implementation, sm-feed, for feed/interop_test.go.

Reads one JSON request a line from standard input, and writes one answer a line.
Wire objects travel as base64, so that the reference parses the very bytes that we do.
"""

import base64
import json
import sys
from typing import Any

import jcs  # type: ignore[import-untyped]
import sm_feed

Object = dict[str, Any]


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def publish(request: Object) -> Object:
    """Signs the payloads and a checkpoint, and serves them as a Python server would."""
    log = sm_feed.FeedLog(sm_feed.Identity.from_seed(base64.b64decode(request["seed"])))
    time = request["time"]
    for payload in request["payloads"]:
        log.append(json.loads(payload), issued_at=time)
    sm_feed.emit_checkpoint(log, state_digest=request["state_digest"], issued_at=time)
    page = log.page(request["since"], generated_at=time, limit=request["limit"])
    return {
        "canonical": encode(jcs.canonicalize(page)),
        "sent": encode(json.dumps(page).encode()),
    }


def verify(request: Object) -> Object:
    """Gives the reference's verdict. An exception is a refusal."""
    want = request["expected"]
    complete = False
    try:
        subject = json.loads(base64.b64decode(request["input"]))
        match request["kind"]:
            case "page":
                ok, reason, cursor = sm_feed.verify_page(
                    subject,
                    expected_prev_hash=want.get("prev_hash"),
                    expected_head=want.get("head"),
                )
                complete = bool(cursor and cursor["complete_to_head"])
            case "entry":
                ok, reason = sm_feed.verify_entry(subject)
            case "head":
                ok, reason = sm_feed.verify_signed_head(subject)
            case "checkpoint":
                ok, reason, _ = sm_feed.adopt_checkpoint(subject)
            case _:
                ok, reason = sm_feed.verify_equivocation_proof(subject)
    except Exception as error:  # noqa: BLE001
        ok, reason = False, type(error).__name__
    return {"ok": ok, "reason": reason, "complete_to_head": complete}


def prove(request: Object) -> Object:
    """Makes the equivocation proof of two heads, if they conflict."""
    proof = sm_feed.detect_equivocation(request["a"], request["b"])
    return {"canonical": encode(jcs.canonicalize(proof)) if proof else None}


def main() -> None:
    answer = {"publish": publish, "verify": verify, "prove": prove}[sys.argv[1]]
    for line in sys.stdin.buffer:
        print(json.dumps(answer(json.loads(line))))


if __name__ == "__main__":
    main()
