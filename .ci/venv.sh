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

# Installs those of these Debian packages that are absent, where there is apt.
apt_install() {
  command -v apt-get > /dev/null || return 0
  [ "$(dpkg-query --show --showformat='${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ] || return 0
  local as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root apt-get install -qq --yes --no-install-recommends "$@"
}
