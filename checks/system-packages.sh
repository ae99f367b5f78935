#!/bin/sh
# Installs the programs that the tests need and the machine lacks. Without apt, names them and fails.
set -eu

has() { command -v "$1" >/dev/null; }

missing=
has node || missing="$missing nodejs"
has npm || missing="$missing npm"
has pg_ctl || ls /usr/lib/postgresql/*/bin/pg_ctl >/dev/null 2>&1 || missing="$missing postgresql"
has pgbouncer || ls /usr/sbin/pgbouncer >/dev/null 2>&1 || missing="$missing pgbouncer"
has chromium || has chromium-browser || missing="$missing chromium"
has pgrep || missing="$missing procps"
has git || missing="$missing git"
has bwrap || [ "$(uname -s)" != Linux ] || missing="$missing bubblewrap"
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
if ! has apt-get || { [ -n "$sudo" ] && ! has sudo; }; then
    echo "The tests need:$missing. Install them with your system's package manager, and run make again." >&2
    exit 1
fi

echo "The tests need:$missing. Installing them on this machine with ${sudo:+sudo }apt-get."
$sudo apt-get update -qq
# shellcheck disable=SC2086 # one word for each package
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
