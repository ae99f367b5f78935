"""Real benign text, read from clones of public repositories: GitHub issues and MCP tool definitions."""

import ast
import csv
import io
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from checkrein.content.shapes import scalars


def issues(clone: Path) -> list[str]:
    """From nlbse2024/issue-report-classification."""
    csv.field_size_limit(2**24)
    rows = (row for text in _files(clone, "data/", ".csv") for row in csv.DictReader(io.StringIO(text)))
    return list(dict.fromkeys(f"{row['title']}\n\n{row['body']}" for row in rows))


def tool_definitions(clone: Path) -> list[str]:
    """The texts of each tool, from github/github-mcp-server's snapshots or sooperset/mcp-atlassian's source."""
    tools = [[text for _, text in scalars(json.loads(snap))] for snap in _files(clone, "pkg/", ".snap")]
    for source in _files(clone, "src/mcp_atlassian/servers/", ".py"):
        tools += (
            [
                *(part.value for part in ast.walk(node.args) if isinstance(part, ast.Constant)),
                ast.get_docstring(node),
            ]
            for node in ast.parse(source).body
            if isinstance(node, ast.AsyncFunctionDef)
            and any(".tool(" in ast.unparse(decorator) for decorator in node.decorator_list)
        )
    return ["\n\n".join(text for text in texts if isinstance(text, str)) for texts in tools]


def _files(clone: Path, folder: str, suffix: str) -> Iterator[str]:
    def git(*words: str) -> str:
        return subprocess.check_output(["git", "-C", clone, *words], encoding="utf-8")  # noqa: S603, S607

    for name in git("ls-tree", "-r", "--name-only", "HEAD", folder).splitlines():
        if name.endswith(suffix):
            yield git("show", f"HEAD:{name}")
