"""An sm-bridge registry that holds the agents in records.jsonl, for uvicorn to serve."""

import json
import os
from pathlib import Path

from fastapi import FastAPI
from sm_bridge import DeltaStore, SimpleAgent, SmBridge

lines = Path("records.jsonl").read_text().splitlines()
bridge = SmBridge(
    registry_id="peer",
    provider_name="Peer",
    provider_url="https://peer.example",
    delta_store=DeltaStore(max_deltas=len(lines)),
)
for record in map(json.loads, lines):
    bridge.register_agent(
        SimpleAgent(
            id=record["id"].removeprefix("did:key:"),
            name=record["label"],
            description=record["description"],
            skills=record["skills"],
            endpoints={"a2a": record["endpoints"]["static"][0]},
        )
    )
app = FastAPI()
app.include_router(bridge.router)
Path(f"ready-{os.getpid()}").touch()
