"""Uses the front end through the etcd3 library. Usage: library.py ENDPOINT CACERT CERT KEY"""

import sys
from itertools import islice
from urllib.parse import urlsplit

import etcd3
from etcd3.events import DeleteEvent, PutEvent


def keys_and_watch(client: etcd3.Etcd3Client) -> None:
    events, cancel = client.watch_prefix("python/key/")
    first = client.put("python/key/a", "1").header.revision
    client.put("python/key/b", b"\x00\xff")
    assert client.replace("python/key/a", "1", "2")
    assert not client.replace("python/key/a", "1", "3")

    value, about = client.get("python/key/a")
    assert (value, about.version, about.create_revision, about.mod_revision) == (b"2", 2, first, first + 2)
    assert [value for value, _ in client.get_prefix("python/key/")] == [b"2", b"\x00\xff"]
    assert client.delete("python/key/a")
    assert client.get("python/key/a") == (None, None)

    assert [(type(event), event.key, event.value, event.mod_revision) for event in islice(events, 4)] == [
        (PutEvent, b"python/key/a", b"1", first),
        (PutEvent, b"python/key/b", b"\x00\xff", first + 1),
        (PutEvent, b"python/key/a", b"2", first + 2),
        (DeleteEvent, b"python/key/a", b"", first + 3),
    ]
    cancel()


def leases(client: etcd3.Etcd3Client) -> None:
    lease = client.lease(600)
    client.put("python/leased", "yes", lease=lease)
    assert [answer.TTL for answer in lease.refresh()] == [600]
    assert (lease.granted_ttl, list(lease.keys)) == (600, [b"python/leased"])
    lease.revoke()
    assert client.get("python/leased") == (None, None)


def lock(client: etcd3.Etcd3Client) -> None:
    with client.lock("python") as held:
        assert held.is_acquired()
    assert not held.is_acquired()


def main() -> None:
    endpoint, cacert, cert, key = sys.argv[1:]
    url = urlsplit(endpoint)
    with etcd3.client(url.hostname, url.port, ca_cert=cacert, cert_cert=cert, cert_key=key) as client:
        assert endpoint in client.status().leader.client_urls
        keys_and_watch(client)
        leases(client)
        lock(client)


if __name__ == "__main__":
    main()
