def test_a_hidden_value_that_a_tool_repeats_bare_is_hidden_from_the_model(load):
    run = load(content={"pii": {"action": "tokenize"}}).run("Hi")
    name = run.protect("SSN: 482019376").removeprefix("SSN: ")
    text = run.render(run.call("read", {}, lambda: "Filed 482019376 under 14820193767"))
    assert f"Filed {name} under 14820193767" in text
