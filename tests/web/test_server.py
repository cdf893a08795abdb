import base64
import json
import socket
from urllib.parse import urlsplit

import pytest
from live_runs import live_state
from serving import request

from endosift.errors import InputError
from endosift.report.pictures import decode
from endosift.web.live import serve_live
from endosift.web.server import is_own_request, listen


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({}, True),
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, True),
        ({"sec-fetch-site": "same-origin"}, True),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, True),
        ({"host": "rebound.example:8000", "sec-fetch-site": "same-origin"}, False),
        ({"host": "127.0.0.1.example:8000"}, False),
        ({"host": ""}, False),
        ({"origin": "https://other.example"}, False),
        ({"origin": "http://127.0.0.1:8001"}, False),
        ({"origin": "null"}, False),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"}, False),
        ({"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"}, False),
    ],
)
def test_only_the_page_itself_may_read(headers, allowed):
    assert is_own_request("GET", {"host": "127.0.0.1:8000"} | headers) == allowed


def test_another_site_may_link_to_the_page_but_not_post_to_it():
    headers = {"host": "127.0.0.1:1", "sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert not is_own_request("POST", headers)


def test_the_server_answers_only_its_own_page_and_shows_only_the_field():
    with serve_live(live_state([0.0]), "clip") as address:
        assert urlsplit(address).hostname == "127.0.0.1"
        status, headers, body = request(address, "state")
        assert status == 200
        assert "Access-Control-Allow-Origin" not in headers
        picture = decode(base64.b64decode(json.loads(body)["picture"].split(",")[1]))
        assert picture[:16, :16].max() == 0
        assert "picture" not in json.loads(request(address, "state?shown=7")[2])
        assert request(address, "state?after=x")[0] == 400
        for path in ("", "state"):
            assert request(address, path, Host="rebound.example")[0] == 403
            assert request(address, path, Origin="https://other.example")[0] == 403
            for wrong in ("", "/%C3%A9", urlsplit(address).path[:-2]):
                status, headers, body = request(address, f"{wrong}/{path}")
                assert status == 403
                assert urlsplit(address).path.strip("/") not in f"{headers}{body}"


def test_a_chosen_port_keeps_its_address_and_a_free_one_does_not():
    addresses = [None]
    for _ in range(3):
        port = urlsplit(addresses[-1]).port or 0
        with serve_live(live_state([0.0]), "clip", port) as address:
            addresses.append(address)
    assert addresses[1] != addresses[2] == addresses[3]


def test_a_port_in_use_gets_a_clear_error():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(InputError, match="Give another `port`"),
    ):
        listen(taken.getsockname()[1])
