from pathlib import Path

TEXT = "graph(%x: float32[2]) { %a = identity(%x) %dead = exp(%x) %y = neg(%a) return %y }"


def test_only_the_named_passes_run(irc_command):
    Path("m.ir").write_text(TEXT)
    pruned = irc_command("opt", "m.ir", "--passes", "prune").stdout
    assert "identity" in pruned
    assert "exp" not in pruned
    expected = "irc 1\ngraph(%x: float32[2]) {\n  %y = neg(%x) : float32[2]\n  return %y\n}\n"
    assert irc_command("opt", "-", input=pruned).stdout == expected


def test_passes_are_listed_with_their_declarations(irc_command):
    listing = irc_command("passes").stdout
    assert "fold-constants(budget=65536" in listing
    assert "establishes pruned" in listing
