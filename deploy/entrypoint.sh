#!/bin/sh
# The container's `braid`. A server in a container has to listen beyond loopback, so it does not start without a key.
set -eu

if [ "${1:-}" = serve ]; then
  may_start=$(printf %s "${BRAID_API_KEY:-}${BRAID_API_KEY_FILE:-}" | tr -d '[:space:]') # a blank one is no key
  for word; do
    case $word in --api-key | --api-key=* | --api-key-file | --api-key-file=* | -h | --help) may_start=yes ;; esac
  done
  if [ -z "$may_start" ]; then
    echo "braid: this image serves only with a key. Make one with 'openssl rand -hex 32', and give it as" \
      "BRAID_API_KEY, or in a file that BRAID_API_KEY_FILE names." >&2
    exit 2
  fi
  export BRAID_HOST="${BRAID_HOST:-0.0.0.0}"
fi
exec braid "$@"
