"""The application of wsgi.py, which refuses to load a file that says "nonsense"."""

from wsgi import application, content

__all__ = ["application"]

if b"nonsense" in content:
    raise ValueError("the configuration is not valid")
