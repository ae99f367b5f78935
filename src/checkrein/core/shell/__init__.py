"""Reading a Bash line without running it."""

from checkrein.core.shell_line import ShellLine


def parse_line(line: str) -> ShellLine:
    """Every command in `line`. Paths are as seen from the folder in which the line starts."""
    # The grammar and the tables load on first use.
    import checkrein.core.shell.reader as reader

    return reader.read(line)
