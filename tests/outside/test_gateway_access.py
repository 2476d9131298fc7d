"""Who may use the gateway's key: the token, and what a browser sends for another site."""

import socket

import pytest
import requests

from api import PATIENCE, fresh, problem
from lab import fails, run, succeeds

TOKEN = "a-token-for-these-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
NO_TOKEN = {"Authorization": None}


@pytest.fixture(scope="module")
def guarded(shared):
    (file := shared.folder / "token").write_text(TOKEN + "\n")
    return shared.gateway("--token-file", file)


def test_it_will_not_start_beyond_loopback_without_tls(shared):
    # The port is taken, so even a gateway that had lost this check could not listen.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = shared.cli("gateway", "--listen", f"0.0.0.0:{taken.getsockname()[1]}")
    assert "--tls-cert" in fails(done, 2)


def test_it_makes_a_private_token_that_lasts_and_refuses_one_that_others_can_read(shared):
    key = shared.new_key("--read", "kv")
    first, second = (shared.gateway(key=key) for _ in range(2))
    assert (first.token_file.stat().st_mode & 0o777, first.bearer) == (0o600, second.bearer)
    first.token_file.chmod(0o644)
    assert "another user may know" in fails(shared.cli("gateway", "--listen", "127.0.0.1:0", key=key), 2)


def test_it_serves_tls_and_then_nothing_else(shared, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=gateway -addext subjectAltName=IP:127.0.0.1"
    succeeds(run(*request.split(), "-keyout", key, "-out", certificate))
    gateway = shared.gateway("--tls-cert", certificate, "--tls-key", key)
    assert gateway.url.startswith("https://")
    gateway.ok("GET", "/v1/status", verify=str(certificate))
    with pytest.raises(requests.ConnectionError):
        requests.get(gateway.url.replace("https", "http"), timeout=PATIENCE)
    assert "PEM certificate" in fails(shared.cli("gateway", "--tls-cert", key, "--tls-key", certificate), 2)


def test_the_printed_link_opens_the_page_and_nothing_else(gateway):
    page = gateway.page.removeprefix(gateway.url)
    assert [gateway.send("GET", page + part, headers=NO_TOKEN).status_code for part in ("", "panel")] == [200, 200]
    assert gateway.send("GET", page + "v1/status", headers=NO_TOKEN).status_code == 404
    assert gateway.send("GET", "/page/" + "0" * 32 + "/", headers=NO_TOKEN).status_code == 401
    as_token = {"Authorization": "Bearer " + page.split("/")[2]}
    assert gateway.send("GET", "/v1/status", headers=as_token).status_code == 401


@pytest.mark.parametrize("token", ["", "x" * 15, "x" * 1025, "sixteen or more, with spaces"], ids=len)
def test_it_will_not_start_with_an_unfit_token(shared, tmp_path, token):
    (file := tmp_path / "token").write_text(token)
    assert "16 to 1,024" in fails(shared.cli("gateway", "--listen", "127.0.0.1:0", "--token-file", file), 2)


@pytest.mark.parametrize("path", ["/", "/page.js", "/openapi.json", "/v1/status", "/v1/blocks", "/nothing"])
def test_every_path_needs_the_token(gateway, path):
    response = gateway.send("GET", path, headers=NO_TOKEN, stream=True)
    assert problem(response) == (401, "bad_token")
    assert response.headers["WWW-Authenticate"].startswith("Basic")


def test_the_pages_refresh_needs_the_token_but_brings_up_no_prompt(gateway):
    response = gateway.send("GET", "/panel", headers=NO_TOKEN)
    assert problem(response) == (401, "bad_token")
    assert "WWW-Authenticate" not in response.headers


@pytest.mark.parametrize("sent", [f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", "Bearer", TOKEN])
def test_a_wrong_token_writes_nothing(guarded, sent):
    route = f"/v1/kv/{fresh('key')}"
    assert problem(guarded.send("PUT", route, {"value": "a"}, headers={"Authorization": sent})) == (401, "bad_token")
    assert problem(guarded.send("GET", route, headers=BEARER)) == (404, "unknown_key")


def test_the_token_is_a_bearer_or_a_password_under_any_host_name(guarded):
    assert guarded.send("GET", "/v1/status", headers={**BEARER, "Host": "pay.example"}).status_code == 200
    assert guarded.send("GET", "/v1/status", auth=("anyone", TOKEN)).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_another_sites_page_writes_nothing_even_with_the_token(gateway, guarded, headers):
    route = f"/v1/kv/{fresh('key')}"
    for each in (gateway, guarded):
        response = each.send("PUT", route, {"value": "a"}, headers=headers)
        assert problem(response) == (403, "cross_site")
        assert "Access-Control-Allow-Origin" not in response.headers
    assert problem(gateway.send("GET", route)) == (404, "unknown_key")


def test_its_own_page_and_names_are_let_in(gateway):
    own = [{"Origin": gateway.url}, {"Sec-Fetch-Site": "same-origin"}, {"Host": "localhost:7000"}, {"Host": "[::1]"}]
    assert [gateway.send("GET", "/v1/status", headers=headers).status_code for headers in own] == [200] * len(own)


def test_a_link_from_another_site_opens_the_page_and_nothing_else(gateway):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert gateway.send("GET", "/", headers=link).status_code == 200
    assert problem(gateway.send("GET", "/v1/kv", headers=link)) == (403, "cross_site")
    assert problem(gateway.send("GET", "/", headers={**link, "Sec-Fetch-Dest": "iframe"})) == (403, "cross_site")
