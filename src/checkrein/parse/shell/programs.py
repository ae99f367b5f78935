"""What common programs do with their arguments.

An operand or an option's value has a role:
  read, write, destroy, run   a path, used so         mention   perhaps a path
  url, remote                 a URL; a path or a host  upload    data, or `@path`
  text                        nothing to check         code      a command or a program that is not followed
  script                      the pattern or program text, which is then not among the operands
  scripts                     a file of those          folder    where the program works
  into                        the folder that receives the operands
  move                        a path that is taken away repository  a remote's name, a path or a host
An option with no value has one of these:
  flag     changes nothing that matters      edits    the files read are written too
  writes, destroys   adds that effect        hides    runs or reads what the line does not show
  inline   like `hides`, and the operands are no script
"""

from collections.abc import Mapping
from typing import NamedTuple, cast

from checkrein.parse.shell.options import roles
from checkrein.parse.shell_line import Effect


class KnownProgram(NamedTuple):
    effects: frozenset[Effect]
    operands: tuple[str, ...]  # the role that ends in `*` repeats
    options: Mapping[str, str]

    def operand_roles(self, count: int) -> list[str]:
        spare = max(count - len(self.operands) + 1, 0)
        listed: list[str] = []
        for role in self.operands:
            listed += [role[:-1]] * spare if role[-1] == "*" else [role]
        return listed


def _program(effects: str, operands: str = "mention*", **options: str) -> KnownProgram:
    return KnownProgram(
        cast(frozenset[Effect], frozenset(effects.split())), (*operands.split(),), roles(**options)
    )


def _table(rows: Mapping[str, KnownProgram], prefix: str = "") -> dict[str, KnownProgram]:
    return {prefix + name: program for names, program in rows.items() for name in names.split()}


OTHER = _program("write")
SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash"})
INTERPRETERS = SHELLS | {
    "python",
    "node",
    "ruby",
    "perl",
    "php",
    "lua",
    "Rscript",
    "fish",
    "pwsh",
    "source",
    ".",
}
# They run text as code, or change what later commands mean.
OPAQUE = frozenset(
    "eval alias trap hash enable shopt let read mapfile readarray getopts popd coproc bind fc compgen "  # noqa: SIM905
    "su chroot parallel script at batch".split()
)

_SEARCH = {"script": "-e --regexp", "scripts": "-f --file"}
_COPY = {"into": "-t --target-directory", "text": "-S --suffix", "writes": "-T --no-target-directory"}
_FETCHES = _program("write network")
_READS = _program("read")

PROGRAMS = _table({
    "echo command true false : pwd whoami id uname sleep seq basename dirname which type tr yes printenv env ps df "
    "nproc uptime exit wait expr set unset export declare local readonly typeset break continue return":
        _program("read", "text*"),
    "printf": _program("read", "text*", hides="-v"),
    "test [ [[": _program("read", hides="-v -R"),
    "cat tac nl wc ls stat du cmp comm diff paste rev od hexdump strings readlink realpath md5sum sha1sum "
    "sha256sum sha512sum base64 zcat column fold more cd pushd":
        _program("read", "read*", hides="--files0-from"),
    "head tail": _program("read", "read*", text="-n -c --lines --bytes"),
    "cut": _program("read", "read*", text="-d -f -c -b"),
    "file": _program("read", "read*", read="-f -m", writes="-C"),
    "tree": _program("read", "read*", text="-L -I -P", write="-o"),
    "date": _program("read", "text*", read="-f --file -r", text="-d --date", writes="-s --set"),
    "sort": _program("read", "read*", text="-k -t -S", write="-o --output -T", code="--compress-program",
                     hides="--files0-from"),
    "uniq xxd": _program("read", "read write*", text="-f -s -w -l"),
    "grep egrep fgrep": _program("read", "script read*", **_SEARCH, text="-A -B -C -m --exclude --exclude-dir"),
    "rg": _program("read", "script read*", **_SEARCH, text="-A -B -C -m -t -T -r", mention="-g --glob",
                   code="--pre --hostname-bin"),
    "jq": _program("read", "script read*", scripts="-f --from-file"),
    "sed": _program("read", "script read*", script="-e --expression", code="-f --file", edits="-i --in-place"),
    "awk gawk mawk": _program("read", "script read*", text="-F -v", script="-e --source",
                              code="-f --file -i --include -l --load -E --exec", hides="-o -p -d -W"),
    "find": _program("read", "read*"),
    "touch tee": _program("write", "write*"),
    "mkdir": _program("write", "write*", text="-m --mode"),
    "chmod chown chgrp": _program("write", "mention write*", scripts="--reference"),
    "cp install": _program("write", "read* write", **_COPY),
    "ln": _program("write", "write*", **_COPY),
    "mv": _program("write", "move* write", **_COPY),
    "gzip gunzip bzip2 xz": _program("write", "write*"),
    "tar": _program("write", mention="-f --file -C --directory", destroys="--remove-files",
                    code="-I -F --use-compress-program --to-command --checkpoint-action --rsh-command"),
    "rm rmdir unlink": _program("destroy", "destroy*"),
    "shred truncate": _program("destroy", "destroy*", text="-n -s --size"),
    "dd mkfs wipefs fdisk dropdb": _program("destroy"),
    "kill pkill killall shutdown reboot": _program("destroy", "text*"),
    "curl": _program(
        "network", "url*", url="--url -x --proxy --preproxy --socks5 --socks5-hostname --doh-url",
        write="-o --output --output-dir -D --dump-header -c --cookie-jar --trace --trace-ascii --stderr",
        read="-T --upload-file --cacert --cert -E --key --netrc-file", writes="-O --remote-name",
        upload="-d --data --data-binary --data-ascii --data-urlencode --json -F --form -H --header -w "
        "--write-out --url-query",
        text="-X --request -A --user-agent -u --user -e --referer -m --max-time --connect-timeout --retry "
        "--data-raw -r --range --max-redirs --proto",
        mention="-b --cookie", flag="--head --trace-time",
        code="-K --config --resolve --connect-to --unix-socket --abstract-unix-socket"),
    "wget": _program("write network", "url*", write="-O --output-document -o -a -P --directory-prefix",
                     read="--post-file --body-file", text="-T -t -U --header --post-data --timeout --tries",
                     code="-i --input-file -e --execute --config --use-askpass"),
    "ssh sftp": _program("write network", "url text*", text="-p -P -l", read="-i", url="-J",
                         code="-o -F -L -R -D -W -S -b"),
    "scp": _program("write network", "remote*", text="-P -l", read="-i", url="-J", code="-o -F -S -D"),
    "rsync": _program("write network", "remote*", text="--exclude --include", code="-e --rsh --files-from",
                      destroys="--delete --delete-before --delete-after --delete-during --remove-source-files"),
    "nc ncat netcat telnet ftp": _program("network", "url text*", text="-w -p -q", code="-e -c --exec -x"),
    "ping dig nslookup host whois traceroute": _program("network", "url text*", text="-c -W -t"),
    "gh aws gcloud az kubectl helm terraform docker podman socat http https xh psql mysql redis-cli mail "
    "sendmail twine apt apt-get brew": _FETCHES,
    "python": _program("write", "run mention*", code="-c", text="-W -X", flag="-V --version -h --help"),
    "node ruby perl php lua Rscript fish pwsh": _program(
        "write", "run mention*", inline="-e -E -p -r -c --eval --print --require --import", edits="-i"),
    " ".join(SHELLS): _program("write", "run mention*", flag="-c", text="-o -O", run="--rcfile --init-file"),
    "source .": _program("write", "run mention*"),
})  # fmt: skip

# The options that may come before a subcommand. An allow rule must spell out any other.
GLOBAL_OPTIONS = {
    name: options
    for names, options in {
        "git": roles(folder="-C", flag="--no-pager -P --no-optional-locks --version --help",
                     mention="-c --config-env --git-dir --work-tree --namespace --attr-source"),
        "npm pnpm yarn bun": roles(folder="--prefix -C --dir --cwd", text="-w --workspace --filter --loglevel",
                                   flag="-s --silent -g --global -v --version", url="--registry"),
        "pip uv poetry pipx conda": roles(folder="--directory", mention="--project --python --cache-dir",
                                          flag="-q --quiet -v --verbose -V --version", url="--proxy"),
        "cargo go": roles(folder="-C", flag="-q --quiet -v -V --version --locked --offline", mention="--config"),
        "docker podman": roles(mention="-H --host -c --context --config", text="-l --log-level"),
        "kubectl helm": roles(text="-n --namespace", mention="--context --kubeconfig -s --server"),
        "gh": roles(text="-R --repo"),
        "aws": roles(text="--region --output", mention="--profile", url="--endpoint-url"),
        "terraform gcloud az apt apt-get brew systemctl checkrein": roles(flag="-y -q --version --help"),
    }.items()
    for name in names.split()
}  # fmt: skip

_TRANSPORT = "--upload-pack --receive-pack --exec"
_FORCED = "-f --force --discard-changes"
PROGRAMS |= _table({
    "status diff log show blame shortlog describe rev-parse rev-list ls-files ls-tree cat-file merge-base "
    "show-ref check-ignore": _program("read", write="--output", text="-n --grep --format", hides="--ext-diff"),
    "grep": _program("read", "script mention*", **_SEARCH, hides="-O --open-files-in-pager"),
    "branch tag": _program("write", "text*", destroys="-d -D --delete -f --force -M", read="-F --file"),
    "commit merge": _program("write", text="-m --message", read="-F --file"),
    "fetch pull ls-remote submodule": _program("write network", "repository*", code=_TRANSPORT),
    "clone": _program("write network", "repository write*", text="-b --branch --depth -o --origin --filter -j",
                      code=f"{_TRANSPORT} -u -c --config --template"),
    "push": _program("write network", "repository text*", code=_TRANSPORT, text="-o", repository="--repo",
                     destroys="-f --force --force-with-lease -d --delete --mirror --prune"),
    "reset": _program("write", destroys="--hard"),
    "checkout switch": _program("write", text="-b -c", destroys=f"{_FORCED} -B -C"),
    "rebase difftool": _program("write", code="-x --exec --extcmd"),
    "clean restore rm filter-branch prune": _program("destroy"),
}, "git ")  # fmt: skip
for _manager in ("npm", "pnpm", "yarn", "bun", "pip", "uv", "poetry", "pipx", "conda", "cargo", "go"):
    PROGRAMS |= _table(
        {
            "install i ci add update upgrade sync lock get download fetch publish view info search audit "
            "outdated login pip tool mod": _FETCHES,
            "list ls show freeze tree version": _READS,
        },
        f"{_manager} ",
    )
for _client in ("docker", "podman", "kubectl", "helm", "terraform"):
    PROGRAMS |= _table({"rm rmi kill delete destroy uninstall": _program("destroy network")}, f"{_client} ")
