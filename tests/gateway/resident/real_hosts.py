"""The real coding agents against a scripted model. Each allows every call, so only the hook can stop one."""

import json
import os
import subprocess
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

from tests.providers import Step, anthropic, google, responses, serve

CLAUDE = Path(find_spec("claude_agent_sdk").origin).parent / "_bundled" / "claude"
NODE = Path(__file__).parents[2] / "node" / "node_modules" / ".bin"


def claude(model, *options):
    allowed = "Bash,Read,Edit,Write,CronCreate,mcp__guarded"
    return [CLAUDE, "-p", "--permission-mode", "default", "--allowedTools", allowed, *options], {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "test",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_TMPDIR": os.environ["HOME"],
    }


def codex(model, *options):
    Path.home().joinpath(".codex").mkdir(exist_ok=True)
    settings = [
        'model_provider="scripted"',
        f'model_providers.scripted={{name="scripted", base_url="{model.url}/v1", wire_api="responses"}}',
        "check_for_update_on_startup=false",
        "analytics.enabled=false",
        "feedback.enabled=false",
        "features.plugins=false",
    ]
    flags = ["--dangerously-bypass-approvals-and-sandbox", "--dangerously-bypass-hook-trust"]
    overrides = [word for setting in settings for word in ("-c", setting)]
    return [NODE / "codex", "exec", *overrides, *flags, "--skip-git-repo-check", *options, "-"], {}


def gemini(model, *options):
    file = Path.home() / ".gemini" / "settings.json"
    file.parent.mkdir(exist_ok=True)
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
    }
    file.write_text(json.dumps(settings | (json.loads(file.read_text()) if file.exists() else {})))
    return [NODE / "gemini", "--yolo", "--model", "gemini-2.5-pro", *options], {
        "GOOGLE_GEMINI_BASE_URL": model.url,
        "GEMINI_API_KEY": "test",
        "GEMINI_CLI_NO_RELAUNCH": "1",
    }


HOSTS = {
    "claude-code": (claude, "anthropic", anthropic),
    "codex": (codex, "responses", responses),
    "gemini": (gemini, "google", google),
}


def converse(host, prompt, *calls, options=()):
    """The last request that the model got, as text, which holds the result of each call."""
    start, kind, format = HOSTS[host]
    # The hosts use features that are newer than the scripted providers' checks.
    with serve(kind) as model, patch.object(format, "check"):
        step = partial(Step, chunk=1000, usage=None if host == "codex" else (10, 5))  # it wants a total
        model.script(*(step(calls=[call]) for call in calls), step("Finished."))
        command, variables = start(model, *options)
        environment = {name: os.environ[name] for name in ("PATH", "HOME", "CHECKREIN_STATE")} | variables
        done = subprocess.run(
            command, input=prompt, env=environment, capture_output=True, text=True, timeout=120
        )
    assert done.stdout.strip() == "Finished.", done
    return json.dumps(model.requests[-1])
