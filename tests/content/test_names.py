import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from checkrein.content.names import NameFinder
from checkrein.core.errors import UsageError

LABEL_OF = {"[UNK]": 0, "Mira": 1, "Holt": 2, "##man": 0}


def model_in(folder, labels=("O", "B-PER", "I-PER")):
    """A token classifier that looks each token's label up in a table."""
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["logits"])],
        "names",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, None])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, None, 3])],
        [numpy_helper.from_array(np.eye(3, dtype=np.float32)[list(LABEL_OF.values())], "table")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx")
    tokenizer = Tokenizer(
        models.WordPiece({token: at for at, token in enumerate(LABEL_OF)}, unk_token="[UNK]")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"id2label": dict(enumerate(labels)), "max_position_embeddings": 16}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("", []),
        ("Nobody is here.", []),
        ("Zoë \ud800 met Mira Holtman and Holt.", ["Mira Holtman", "Holt"]),
        ("and then came Mira Holt " * 40, ["Mira Holt"] * 40),
    ],
    ids=range(4),
)
def test_whole_names_are_found_in_every_window(tmp_path, text, names):
    assert [text[each.start : each.end] for each in NameFinder(model_in(tmp_path)).find(text)] == names


def test_a_model_that_knows_no_people_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no label for people"):
        NameFinder(model_in(tmp_path, ("O", "B-ORG", "I-ORG")))
