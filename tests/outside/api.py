"""A plain HTTP client for one gateway."""

import copy
import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

PATIENCE = 60
_numbers = count()


def fresh(stem):
    """A name that no other test uses, since tests share a cluster."""
    return f"{stem}-{next(_numbers)}"


def transfer(payer, payee, amount, **more):
    return {"id": fresh("transfer"), "legs": [{"from": payer, "to": payee, "amount": amount}], **more}


def problem(response):
    """The status and code of an error, which must have the form that every error has."""
    assert response.headers["Content-Type"] == "application/json", response.text
    assert response.json().get("error"), response.text
    return response.status_code, response.json()["code"]


def alterations(value: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """Each copy of a JSON value in which one thing is changed, added or missing."""
    if isinstance(value, dict | list):
        longer = {**value, "note": "paid"} if isinstance(value, dict) else value + (value[-1:] or [{}])
        yield f"{place} with more", longer
        for key in value if isinstance(value, dict) else range(len(value)):
            shorter = copy.copy(value)
            del shorter[key]
            yield f"{place} without {key}", shorter
            for where, altered in alterations(value[key], f"{place}/{key}"):
                changed = copy.copy(value)
                changed[key] = altered
                yield where, changed
    elif isinstance(value, str):
        yield place, value[:-1] + ("1" if value[-1] == "0" else "0")
    else:
        yield place, (not value) if isinstance(value, bool) else value + 1


class Gateway:
    def __init__(self, process, announcement):
        self.process, self.url, self.page = process, announcement["url"], announcement["page"]
        self.token_file = Path(announcement["token_file"])
        self.bearer = f"Bearer {self.token_file.read_text().strip()}"

    def send(self, method, path, body=None, headers=None, **options):
        """It sends the token, unless the headers give `Authorization` another value, or `None`."""
        headers = {"Authorization": self.bearer, **(headers or {})}
        return requests.request(method, self.url + path, json=body, headers=headers, timeout=PATIENCE, **options)

    def ok(self, method, path, body=None, **options):
        response = self.send(method, path, body, **options)
        assert response.status_code == 200, f"{method} {path} {body}: {response.text}"
        return response.json()

    def result(self, method, path, body=None, **options):
        return self.ok(method, path, body, **options)["result"]

    def at_once(self, calls):
        """Sends each method, path and body on a connection of its own, and only then reads each status and answer."""
        headers = {"Authorization": self.bearer, "Content-Type": "application/json"}
        with ExitStack() as held:
            address = urlsplit(self.url).netloc
            connections = [held.enter_context(closing(HTTPConnection(address, timeout=PATIENCE))) for _ in calls]
            for connection in connections:
                connection.connect()
            for connection, (method, path, body) in zip(connections, calls, strict=True):
                connection.request(method, path, None if body is None else json.dumps(body), headers)
            return [(response.status, json.load(response)) for response in map(HTTPConnection.getresponse, connections)]

    def open_account(self, asset="EUR", **more):
        name = fresh("account")
        self.ok("POST", "/v1/accounts", {"name": name, "asset": asset, **more})
        return name

    def balance(self, name):
        return self.result("GET", f"/v1/accounts/{name}")["balance"]

    def blocks(self, query="", **options):
        return self.stream(f"/v1/blocks{query}", **options)

    @contextmanager
    def stream(self, path, **options):
        with self.send("GET", path, stream=True, **options) as response:
            assert (response.status_code, response.headers["Content-Type"]) == (200, "text/event-stream")
            yield _events(response)


def _events(response):
    event, idle = {}, 0
    for line in response.iter_lines(chunk_size=None):
        name, _, value = line.decode().partition(":")
        if name:
            event[name] = json.loads(value) if name == "data" else value.strip()
        elif event:
            yield event
            event, idle = {}, 0
        elif line:
            # Keep-alive comments would hold off the socket's timeout for ever.
            idle += 1
            assert idle < 4, "the stream stays open, and has no event"
