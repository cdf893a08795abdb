"""Requests to a server that a test has started."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit


def request(address, path="", body=None, **headers):
    """The status, headers and body of the answer. A path from "/" leaves the secret out."""
    parts = urlsplit(address)
    content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    target = path if path.startswith("/") else parts.path + path
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request("GET" if body is None else "POST", target, content, headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()
