"""A WSGI application that serves what $KEY_FILE held when it was imported."""

import os
from pathlib import Path

content = Path(os.environ["KEY_FILE"]).read_bytes()


def application(environ, start_response):
    start_response("200 OK", [])
    return [content]
