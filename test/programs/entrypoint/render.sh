#!/bin/sh
# Renders each $TEMPLATES/NAME.template to $OUTPUT/NAME, with the environment's variables filled in.
# Like nginx's image it follows links, so it also renders what it finds under ..data.
set -eu

variables=$(env | sed 's/=.*//; s/^/$/')
find -L "$TEMPLATES" -type f -name '*.template' | while read -r template; do
  target=$OUTPUT/${template#"$TEMPLATES"/}
  mkdir -p "$(dirname "$target")"
  envsubst "$variables" <"$template" >"${target%.template}"
done
