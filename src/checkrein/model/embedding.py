"""One call to an embedding model, which reads text and writes none."""

from collections.abc import Sequence

from checkrein.engine.authorize import admit_model
from checkrein.engine.context import RunContext
from checkrein.model.history import History, tokens_in
from checkrein.model.text import hooked, protect


class Embedding:
    """An admitted call, whose cost is reserved. `texts` are what to send. Raises Denied."""

    def __init__(self, run: RunContext, model: str, texts: Sequence[str], url: str) -> None:
        history = History(run, None, None, trusted=False)
        agent, whole = history.agent, "\n".join(texts)
        with history.refusing():
            rewritten = [hooked(run, "pre_prompt", text, agent, model=model, role="user") for text in texts]
            self.texts: list[str] = protect(run, rewritten)
        history.add("context", whole)
        self._reserved = max(tokens_in(whole), len(texts))
        self._hold = admit_model(
            run, model, agent, live=True, url=url, input_tokens=self._reserved, output_tokens=0
        )

    def settle(self, tokens: object) -> None:
        """Without a believable count, the call costs all that was reserved."""
        spent = tokens if type(tokens) is int and tokens >= 0 else self._reserved
        self._hold.settle(input_tokens=spent, output_tokens=0)
