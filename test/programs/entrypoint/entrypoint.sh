#!/bin/sh
# Starts a command as nginx's image does: a child script renders the templates, and then this one execs.
set -eu

"$(dirname "$0")/render.sh"
exec "$@"
