from contextlib import closing

import pytest

from checkrein import Guard


@pytest.mark.parametrize(
    ("helper", "item", "line", "denied"),
    [
        ("programs", "rm", "ls && echo $(/bin/rm a)", True),
        ("programs", "rm", "echo rm", False),
        ("programs", "sudo", "env A=1 /usr/bin/sudo ls", True),
        ("programs", "ls", "sudo ls", True),
        ("commands", "git push", "git -C app push origin", True),
        ("commands", "git push", "git log push", False),
        ("effects", "network", "sh -c 'curl example.org'", True),
        ("effects", "destroy", "ls | wc -l", False),
        ("effects", "write", "ls > a", True),
        ("programs", "rm", "$TOOL a", True),
        ("programs", "rm", "ls '", True),
        ("programs", "rm", 7, True),
    ],
)
def test_a_deny_rule_sees_every_command(helper, item, line, denied):
    rules = f'deny "No." :- call("shell"), "{item}" in {helper}(args.line).'
    with closing(Guard.load({"tools": {"shell": {"effect": "write"}}, "policy": {"rules": rules}})) as guard:
        assert guard.run("Work.").check("shell", {"line": line}).verdict == ("deny" if denied else "allow")
