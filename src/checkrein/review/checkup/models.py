"""Findings about models, from the price list that is installed. No provider is contacted."""

import re
import time
from collections.abc import Collection, Iterator

from checkrein.controls.prices import pricing_of, refuses_unpriced
from checkrein.runtime.findings.finding import DoctorFinding
from checkrein.spec.models import Settings


def model_findings(
    settings: Settings, named: Collection[str], recorded: Collection[str]
) -> Iterator[DoctorFinding]:
    """A model that was only `recorded` cannot be an error, since a run's caller may have made the name up."""
    hosts = settings.network.surfaces.model.allow or []
    if not (named or recorded or hosts):
        return
    from genai_prices.data import providers

    for host in hosts:
        url = f"https://{host.replace('*', 'any').lower()}"
        # The patterns are prefixes, which a longer name that somebody else owns would match.
        if not any(re.fullmatch(one.api_pattern, url) for one in providers):
            yield DoctorFinding(
                "unknown_provider",
                "warning",
                host,
                f"Prompts may go to `{host}`, which is not a known provider's API.",
                "Check the spelling, and acknowledge it if it is your own proxy or server.",
                ("network", "surfaces", "model", "allow"),
            )
    for model in dict.fromkeys([*named, *recorded]):
        if pricing_of(model, settings.prices, time.time()):
            continue
        path = ("doctor", "models") if model in settings.doctor.models else ()
        if not any(one.model_match and one.model_match.is_match(model.lower()) for one in providers):
            message = f"No known provider offers a model named like `{model}`."
            fix = "Check the spelling. List a model of your own under `prices`."
            yield DoctorFinding("unknown_provider", "warning", model, message, fix, path)
        refused = refuses_unpriced(settings)
        effect = "it is refused, unless it is scripted" if refused else "no budget counts its cost"
        yield DoctorFinding(
            "unpriced_model",
            "error" if refused and model in named else "warning",
            model,
            f"`{model}` has no known price, so {effect}.",
            "Add it under `prices`. A free model has `{input: 0, output: 0}`.",
            path,
        )
