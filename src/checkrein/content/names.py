"""People's names, found by an ONNX token classifier."""

from collections.abc import Iterator
from typing import Any

from checkrein.content.onnx import load
from checkrein.core.errors import UsageError
from checkrein.core.finding import Finding

_WINDOW = 512
_OVERLAP = 32
_PERSON = frozenset(("PER", "PERSON", "NAME", "FIRSTNAME", "LASTNAME", "GIVENNAME", "SURNAME"))


class NameFinder:
    """`model` is a hub name or a folder. Its labels must name people, as `B-PER` and `I-PER` do."""

    def __init__(self, model: str) -> None:
        self._session, self._tokenizer, config = load(model)
        labels = config.get("id2label", {})
        self._person = {int(at) for at, label in labels.items() if label.upper().split("-")[-1] in _PERSON}
        if not self._person:
            raise UsageError(f"The model `{model}` has no label for people, such as `B-PER`.")
        window = min(_WINDOW, config.get("max_position_embeddings", _WINDOW))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(window, stride=min(_OVERLAP, window // 4))

    def find(self, text: str) -> list[Finding]:
        first = self._tokenizer.encode(text.encode(errors="replace").decode())  # it refuses lone surrogates
        names: list[Finding] = []
        for start, end in sorted(span for part in (first, *first.overflowing) for span in self._words(part)):
            if names and text[names[-1].end : start] in ("", " ", "-", "'"):
                names[-1] = names[-1]._replace(end=max(end, names[-1].end))
            else:
                names.append(Finding("pii", "person", start, end))
        return names

    def _words(self, window: Any) -> Iterator[tuple[int, int]]:
        """Whole words, so that no piece of a name is left."""
        import numpy

        given = {
            "input_ids": window.ids,
            "attention_mask": window.attention_mask,
            "token_type_ids": window.type_ids,
        }
        inputs = {
            each.name: numpy.array([given[each.name]], numpy.int64) for each in self._session.get_inputs()
        }
        labels = self._session.run(None, inputs)[0][0].argmax(axis=-1).tolist()
        for word, label in zip(window.word_ids, labels, strict=True):
            if word is not None and label in self._person:
                yield window.word_to_chars(word)
