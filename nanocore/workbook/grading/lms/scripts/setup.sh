#!/usr/bin/env bash
# Gradescope's own tools need its Python 3.10 as it is, so uv finds or fetches a newer one.
set -euo pipefail
root="${AUTOGRADER_ROOT:-/autograder}"

if ! python3 -m pip --version >/dev/null 2>&1; then
    apt-get update
    apt-get install -y python3-pip
fi
python3 -m pip install --quiet --target "$root/uv" uv

export UV_PYTHON_INSTALL_DIR="$root/python"
"$root/uv/bin/uv" venv --python "$(cat "$root/source/python-version")" "$root/venv"
"$root/uv/bin/uv" pip install --quiet --compile-bytecode --python "$root/venv/bin/python" \
    -r "$root/source/requirements.txt"
"$root/venv/bin/python" -m compileall -q "$root/source/lib"
