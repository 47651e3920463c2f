#!/bin/sh
# Numba reads compiled kernels only from a folder that it may write to, so they are copied to /tmp.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -r /opt/kernels/. "$NUMBA_CACHE_DIR"
exec "$@"
