"""Static analysis of a Bash line."""

from checkrein.parse.shell_line import ShellLine


def parse_line(line: str, folder: str = ".") -> ShellLine:
    """Every command in `line`. Relative paths are joined to `folder`, in which the line starts."""
    # The grammar and the tables load on first use.
    import checkrein.parse.shell.reader as reader

    return reader.read(line, folder)
