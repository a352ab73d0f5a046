"""Reads a registry with the real clients, and prints what they saw as JSON.

Usage: clients.py bridge|cards|mcp URL
"""

import asyncio
import json
import sys
from typing import Any

import httpx


def say(value: object) -> None:
    print(json.dumps(value), flush=True)


def bridge(url: str) -> None:
    """For each line of input, pull until nothing is new and print the directory."""
    from sm_bridge import DeltaStore, models, pull_deltas

    known = models.SmWellKnown.model_validate(
        httpx.get(f"{url}/.well-known/nanda.json").json()
    )
    store, cursor = DeltaStore(), 0
    for _ in sys.stdin:
        while (pulled := pull_deltas(url, store, cursor, timeout=90)).applied:
            cursor = pulled.cursor
        agents = {
            delta.agent.id: delta.agent.model_dump(
                mode="json", exclude_unset=True, exclude={"proof"}
            )
            for delta in store.snapshot()
            if delta.action == "upsert"
        }
        listed: list[str] = []
        while page := models.SmAgentFactsIndexResponse.model_validate(
            httpx.get(known.index_url, params={"offset": len(listed)}).json()
        ).agents:
            listed += [agent.id for agent in page]
        assert sorted(listed) == sorted(agents)
        models.SmAgentFactsDeltaResponse.model_validate(
            httpx.get(known.deltas_url, timeout=90).json()
        )
        say(agents)


async def cards(url: str) -> None:
    """Print the skills and security schemes of every card that ARD lists."""
    from a2a.client import A2ACardResolver
    from a2a.compat.v0_3.types import AgentCard as OldCard

    seen: dict[str, dict[str, list[str]]] = {}
    async with httpx.AsyncClient(timeout=90) as http:
        page: dict[str, Any] = {"pageToken": ""}
        while "pageToken" in page:
            params = {"pageSize": "100", "pageToken": page["pageToken"]}
            page = (await http.get(f"{url}/api/ard/agents", params=params)).json()
            for entry in page["items"]:
                if entry["type"] != "application/a2a-agent-card+json":
                    continue
                path = entry["url"].removeprefix(url)
                card = await A2ACardResolver(http, url, path).get_agent_card()
                old = OldCard.model_validate((await http.get(url + path)).json())
                assert old.url == card.supported_interfaces[0].url
                assert set(old.security_schemes or ()) == set(card.security_schemes)
                assert len(old.security or ()) == len(card.security_requirements)
                seen[entry["metadata"]["did"]] = {
                    "skills": [skill.id for skill in card.skills],
                    "schemes": sorted(
                        f"{name}:{scheme.WhichOneof('scheme')}"
                        for name, scheme in card.security_schemes.items()
                    ),
                }
    say(seen)


async def tools(url: str) -> None:
    """Make the calls on standard input, in the newest protocol and the older one."""
    from mcp import Client

    calls = json.load(sys.stdin)
    for mode in ("auto", "legacy"):
        async with Client(f"{url}/mcp", mode=mode) as client:
            listed = (await client.list_tools()).tools
            results = [await client.call_tool(name, args) for name, args in calls]
        say(
            {
                "tools": [
                    tool.name
                    for tool in listed
                    if tool.annotations and tool.annotations.read_only_hint
                ],
                "results": [
                    None if result.is_error else result.structured_content
                    for result in results
                ],
            }
        )


if __name__ == "__main__":
    client, registry = sys.argv[1:]
    if client == "bridge":
        bridge(registry)
    else:
        asyncio.run({"cards": cards, "mcp": tools}[client](registry))
