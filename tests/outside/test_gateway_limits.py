"""How many requests and streams the gateway serves at once."""

import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

from api import PATIENCE, problem, transfer
from lab import eventually

UNFINISHED = b"POST /v1/log HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\nExpect: 100-continue\r\n"


def test_the_257th_request_waits_two_seconds_and_is_busy_until_another_ends(shared):
    gateway = shared.gateway()
    url = urlsplit(gateway.url)
    with ExitStack() as held:
        for _ in range(256):
            connection = held.enter_context(socket.create_connection((url.hostname, url.port), PATIENCE))
            connection.sendall(UNFINISHED + f"Authorization: {gateway.bearer}\r\n\r\n".encode())
            # It asks for the body only once the request has a place.
            assert connection.recv(100).startswith(b"HTTP/1.1 100")
        refused = gateway.send("GET", "/v1/status")
        assert (problem(refused), refused.headers["Retry-After"], refused.json()["ran"]) == ((503, "busy"), "1", False)
        assert refused.elapsed.total_seconds() >= 2
    eventually("a place is free", lambda: gateway.send("GET", "/v1/status").status_code == 200)


def test_400_connections_are_all_served(shared, gateway):
    payer, payee = shared.funded_account(400), gateway.open_account()
    answers = gateway.at_once([("POST", "/v1/transfers", transfer(payer, payee, "1")) for _ in range(400)])
    assert [status for status, _ in answers] == [200] * 400
    assert gateway.balance(payee) == "400"


def test_the_65th_stream_is_busy_until_another_ends_and_writes_go_on(shared):
    gateway = shared.gateway()
    query = f"?from={gateway.ok('POST', '/v1/log', {'record': 'first'})['height']}"

    def opens():
        with gateway.send("GET", f"/v1/blocks{query}", stream=True) as response:
            return response.status_code == 200

    with ExitStack() as held:
        streams = [held.enter_context(gateway.blocks(query)) for _ in range(64)]
        assert problem(gateway.send("GET", f"/v1/blocks{query}", stream=True)) == (503, "busy")
        last = gateway.ok("POST", "/v1/log", {"record": "last"})["height"]
        assert all(any(event["id"] == str(last) for event in events) for events in streams)
    eventually("a place is free", opens)
