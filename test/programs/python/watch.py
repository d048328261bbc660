"""Serves a file from memory, and reloads it when watchdog reports an event for the name given."""

import sys
from pathlib import Path
from wsgiref.simple_server import make_server

from watchdog.events import PatternMatchingEventHandler
from watchdog.observers import Observer

file, name = Path(sys.argv[1]), sys.argv[2]
content = file.read_bytes()


class Reloader(PatternMatchingEventHandler):
    def on_any_event(self, event):
        global content
        content = file.read_bytes()


def application(environ, start_response):
    start_response("200 OK", [])
    return [content]


observer = Observer()
observer.schedule(Reloader(patterns=[name]), str(file.parent))
observer.start()
make_server("127.0.0.1", 8080, application).serve_forever()
