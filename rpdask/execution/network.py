"""Find the hosts of a Dask cluster that cannot reach each other."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from distributed import Client
from distributed.comm import get_address_host, get_address_host_port

_SECONDS_TO_CONNECT = 5


async def can_connect(address: str) -> bool:
    """Try a worker's port. The kernel answers, so even a busy or frozen worker passes."""
    connecting = asyncio.open_connection(*get_address_host_port(address))
    try:
        _, writer = await asyncio.wait_for(connecting, _SECONDS_TO_CONNECT)
    except OSError:
        return False
    writer.close()
    return True


def run_on_workers(
    client: Client, function: Callable[[], Any], addresses: Sequence[str], seconds: float
) -> dict[str, Any]:
    """Call a function on each worker, and return the results of those that answer in time."""

    async def ask(address: str) -> dict[str, Any]:
        try:  # On the client's own event loop, `run` returns an awaitable.
            running = client.run(function, workers=[address], on_error="ignore")
            return await asyncio.wait_for(running, seconds)
        except OSError:
            return {}

    async def ask_all() -> list[dict[str, Any]]:
        return await asyncio.gather(*map(ask, addresses))

    answers = client.sync(ask_all)
    return {address: result for answer in answers for address, result in answer.items()}


def find_unreachable(client: Client, addresses: Sequence[str]) -> str | None:
    """Name two hosts of which one cannot reach the other, if there are any."""
    peers = list({get_address_host(address): address for address in addresses}.values())
    if len(peers) < 2:
        return None
    probe = partial(_unreachable_among, peers)
    reports = run_on_workers(client, probe, peers, 3 * _SECONDS_TO_CONNECT)
    for address, unreachable in reports.items():
        for peer in unreachable:
            if peer in reports:  # Otherwise it may simply have ended.
                return f"{get_address_host(address)} cannot reach {get_address_host(peer)}"
    return None


def check_network(client: Client, addresses: Sequence[str]) -> None:
    """Raise if two hosts cannot reach each other, since Dask's own workers would wait for ever."""
    if gap := find_unreachable(client, addresses):
        raise RuntimeError(
            f"The host {gap}, and this cluster's workers pass data to each other. Put them on one "
            "network, or let rpdask start the cluster: its workers need to reach only this machine."
        )


async def _unreachable_among(peers: Sequence[str]) -> list[str]:
    reached = await asyncio.gather(*map(can_connect, peers))
    return [peer for peer, is_reached in zip(peers, reached, strict=True) if not is_reached]
