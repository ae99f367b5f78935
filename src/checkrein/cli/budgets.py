"""`checkrein budgets`: what has been used of each budget."""

from dataclasses import asdict

import typer

from checkrein.cli import options
from checkrein.cli.output import say, say_json

app = typer.Typer(no_args_is_help=True, help="Show what has been used of each budget.")


@app.command()
def show(spec: options.Spec = None, state: options.State = None, as_json: options.Json = False) -> None:
    """Print each holder's use in the current period, with holds that are not settled yet."""
    from checkrein.controls.budgets import Budgets
    from checkrein.spec.load import load_spec

    loaded = load_spec(spec)
    with options.open_store(state) as store:
        balances = Budgets(loaded, store, store.now).balances()
    if as_json:
        say_json([asdict(one) | {"used": f"{one.used:f}", "cap": f"{one.cap:f}"} for one in balances])
        return
    for name in loaded.settings.budgets:
        say(name, bold=True)
        own = [one for one in balances if one.budget == name]
        for one in own:
            holder = " ".join(f"{key}={value}" for key, value in one.holder.items() if value is not None)
            say(f"  {one.unit}: {one.used:f} of {one.cap:f}  {holder}".rstrip())
        if not own:
            say("  Nothing is counted.")
    if not loaded.settings.budgets:
        say("The spec has no budgets.")
