# Sourced by the scripts beside it. Moves to the top of the checkout and activates a virtual
# environment, $BAYESMF_VENV or .venv, which $PYTHON or python3 makes if it is not there.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv=${BAYESMF_VENV:-$PWD/.venv}
[ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
source "$venv/bin/activate"
export PIP_DISABLE_PIP_VERSION_CHECK=1

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
