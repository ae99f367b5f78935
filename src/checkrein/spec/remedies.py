"""Which list in the spec answers a reason, once the value at fault is added to it."""

# These are answered under `trusted`, by the kind of the value that did not trace.
UNTRACED = (
    "flow.untraced_target",
    "flow.untraced_mention",
    "flow.unnamed_destruction",
    "flow.ungranted_target",
)

LISTS = {
    "files.creates_denied": "files.allow",
    "files.denied": "files.allow",
    "files.read_only": "files.allow",
    "files.outside_roots": "files.roots",
    "files.outside_write": "files.write_roots",
    "flow.unfollowed_line": "trusted.command",
    "flow.unlisted_program": "shell.local",
    "network.host": "network.allow",
    "network.port": "network.ports",
    "shell.altered": "shell.allow",
    "shell.destructive": "shell.allow",
    "shell.git_settings": "shell.allow",
    "shell.not_allowed": "shell.allow",
}

# These are answered by an entry under `network.exceptions`, which is a mapping.
NOT_PUBLIC = ("network.address", "network.loopback", "network.private_service")
