import subprocess

import pytest

from checkrein.parse.shell import parse_line


@pytest.mark.parametrize(
    ("line", "programs"),
    [
        ("a && b || c; d | e & f\ng", "a b c d e f g"),
        ("(a; { b; }) | c", "a b c"),
        ("if a; then b; elif c; then d; else e; fi", "a b c d e"),
        ("while a; do b; done; for x in 1 2; do c; done", "a b c"),
        ("case x in y) a;; *) b;; esac", "a b"),
        ('a "$(b)" <(c) `d` ${x:-`e`}', "b c d e a"),
        ("a `b` `c`", "b c a"),
        ("cat <<E | a\n$(b) `c`\nE", "c b cat a"),
        ("cat <<'E'\n$(b)\nE", "cat"),
        ("env -i A=1 timeout -s KILL 5 nohup nice -n 5 a", "a"),
        ("sudo -u x bash -lc 'a; sh -c \"b\"'", "a b"),
        ("find . -exec a {} \\; -execdir b {} +", "find a b"),
        ("a | xargs -n 1 b", "a b"),
        ("uv run --with x python3.12 -m a", "a"),
        ("a\n\\b", "a b"),
        ("r\\\nm x", "rm"),
        ("echo 'a; b' # ; c", "echo"),
        ("", ""),
    ],
)
def test_every_command_is_found(line, programs):
    assert [command.program for command in parse_line(line).commands] == programs.split()


@pytest.mark.parametrize(
    "arguments",
    [
        "a 'b c' \"d e\" f\\ g",
        "a''b \"\" '' \"x\\\"y\\n\" 'x\\y'",
        "a\\\nb c \\\n  d",
        "$'a\\tb\\x41\\101' \"a$\" a#b é 日本",
        'a 2>&1 b "c\nd" {} x=y == 1',
        "\"$(cat <<'E'\nOne `x`\n\n$two\nE\n)\"",
    ],
)
def test_words_are_those_that_bash_passes(arguments):
    line = f"printf '%s\\0' {arguments}"
    printed = subprocess.run(["bash", "-c", line], capture_output=True, text=True, check=True).stdout
    parsed = parse_line(line)
    assert not parsed.unknown
    assert list(parsed.commands[0].words[2:]) == printed.split("\0")[:-1]


@pytest.mark.parametrize(
    ("line", "effects"),
    [
        ("ls -la 2>&1 >/dev/null", "read"),
        ("ls > out", "write"),
        ("sed -n '1,5p' a", "read"),
        ("sed -ni.bak s/a/b/ a", "write"),
        ("sed --in-pl s/a/b/ a", "write"),
        ("sort -k 2 a", "read"),
        ("sort -uo b a", "write"),
        ("find . -name x", "read"),
        ("find . -delete", "destroy"),
        ("git -C x log", "read"),
        ("git reset HEAD", "write"),
        ("git reset --hard", "destroy write"),
        ("git push", "network write"),
        ("git push origin +main", "destroy network write"),
        ("rm -rf x", "destroy"),
        ("curl -s https://example.org", "network"),
        ("echo x > /dev/tcp/example.org/80", "network"),
        ("pip install x", "network write"),
        ("frobnicate", "write"),
        ("./cat a", "write"),
    ],
)
def test_effects(line, effects):
    assert sorted(parse_line(line).effects) == effects.split()


@pytest.mark.parametrize(
    ("line", "use", "expected"),
    [
        ("cd a && cat b > c", "writes", ["a/c"]),
        ("cd a; cat b", "reads", ["b", "a/b"]),
        ("(cd a); cat b", "reads", ["b"]),
        ("cd a && cd .. && cat b", "reads", ["b"]),
        ("cd a || cat b", "reads", ["b"]),
        ("env -C a rm b", "destroys", ["a/b"]),
        ("grep -A 3 word a b", "reads", ["a", "b"]),
        ("grep -e word a", "reads", ["a"]),
        ("cp a b/c .", "writes", ["./a", "./c"]),
        ("mv a b", "destroys", ["a"]),
        ("cat > a b", "reads", ["b"]),
        ("curl -d @a -F f=@b -T c example.org", "reads", ["a", "b", "c"]),
        ("scp a me@example.org:b", "urls", ["example.org"]),
        ("git clone git@example.org:a/b.git", "urls", ["example.org"]),
        ("python3 -u tidy.py -c x", "runs", ["tidy.py"]),
    ],
)
def test_paths_and_hosts(line, use, expected):
    assert list(getattr(parse_line(line).commands[-1], use)) == expected


@pytest.mark.parametrize(
    "line",
    [
        "cat $FILE", "$X a", "cat {a,b}", "eval ls", "ls 'open", "ls &&", "a | sh", "bash -s a", "sh <<E\nls\nE",
        "python -c pass", "python - <<E\npass\nE", "ls | xargs cat", "f() { ls; }", "((x++))", "[ a > b ]",
        "cd - && cat a", "sed 1e a", "sed 's/a/b/w c' a", "awk 'BEGIN{system(1)}'", "rg --pre a b", "ls\rpwd",
        "ls \\ # ; pwd", "l? a", "git pus?", "timeout --odd 5 ls", "alias ls=pwd", "ls\0", "ls > $X",
        "while true; do cd a; done", "cat <<E\n  E\nls '\nE\npwd\n'", "time { ls; }", "X=$(ls)", "ls ~+",
    ],
)  # fmt: skip
def test_what_only_running_would_show_is_unknown(line):
    assert parse_line(line).unknown


@pytest.mark.parametrize(
    "line",
    [
        "echo '$X' \\$Y", "[ -f a ] && ls", "sed -E 's/[a-z]+/x/g; 3d' a", "awk '{print $1}' a", "ls *.py",
        "python --version", "cat > a <<'E'\n$(x)\nE", "git show HEAD@{1}", "command -v git", "export A=1",
        "ls &&\n  # why\n  pwd", "ls \\\n  -l", "A=1 B='x y' ls",
    ],
)  # fmt: skip
def test_ordinary_lines_are_known(line):
    assert not parse_line(line).unknown


@pytest.mark.parametrize(
    "line",
    [
        "x" * 100_001,
        "( " * 5000 + "a" + " )" * 5000,
        "a && " * 9000 + "a",
        "env " * 9000 + "a",
        "eval " * 900,
    ],
    ids=["length", "nesting", "chain", "wrappers", "evals"],
)
def test_limits(line):
    assert parse_line(line).too_large


def test_a_long_here_document_is_read_to_its_end():
    line = parse_line("cat > a <<'E'\n" + "日本語 é (text)\n" * 3000 + "E\nrm b")
    assert (line.unknown, [command.program for command in line.commands]) == (False, ["cat", "rm"])


def test_a_long_broken_pipeline_is_refused():
    assert parse_line("a|" * 40_000).too_large


def test_repr_holds_no_arguments():
    assert "private" not in repr(parse_line("git private private > private"))
