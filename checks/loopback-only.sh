#!/bin/sh
# Runs a command, and all that it starts, in a new network namespace whose only interface is loopback.
# The user and the files stay the same. On Linux, the command does not run if the namespace cannot be made.
set -eu

if [ "$(uname -s)" != Linux ]; then
    echo "Warning: this system has no network namespaces. Programs that the tests start can reach the network." >&2
    exec "$@"
fi
exec bwrap --unshare-net --dev-bind / / -- "$@"
