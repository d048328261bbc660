"""A WSGI application that serves what /config/key held when it was imported."""

from pathlib import Path

content = Path("/config/key").read_bytes()


def application(environ, start_response):
    start_response("200 OK", [])
    return [content]
