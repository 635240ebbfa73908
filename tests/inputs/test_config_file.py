"""config.toml as people save, paste and mistype it."""

from pathlib import Path

import pytest

from promptfreeze.adapters.config_file import parse_config, read_config_text, save_settings
from promptfreeze_protocol.errors import Refusal

EXAMPLE = (Path(__file__).parents[2] / "examples/config.toml").read_text(encoding="utf-8")
EXTRA = "[defaults.params.extraBody]\n"
MISTAKES = [
    (
        EXAMPLE.replace("version = 1", "version =\u00a01"),
        "line 2, column 10), at a no-break space.",
    ),
    (EXAMPLE.replace('"claude"', "“claude”"), "at a left double quotation mark"),
    (EXAMPLE.replace('"claude"', '"CLAUDE"'), "no [routes.CLAUDE]. Did you mean 'claude'?"),
    (EXAMPLE.replace("version = 1", 'version = "1"'), "only version = 1, without quotes"),
    ("version = " + "9" * 5000, "does not fit in 64 bits"),
    (EXTRA + f"seed = {2**64}", "extraBody.seed: it does not fit in 64 bits"),
    (EXTRA + "at = [2026-01-02]", "extraBody.at.0: a date or time needs quotes"),
    (EXTRA + "temperature = nan", "extraBody.temperature: it should be a finite number"),
    (EXTRA + "a = " + "[" * 300 + "]" * 300, "nested more than 64 levels"),
    (EXTRA + "a = " + "[" * 5000, "nested more than 64 levels"),
    (EXTRA + "a." * 500_000 + "a = 1", "nested more than 64 levels"),
]


@pytest.mark.parametrize(("text", "cause"), MISTAKES, ids=[cause for _, cause in MISTAKES])
def test_a_mistake_is_named(text: str, cause: str) -> None:
    with pytest.raises(Refusal) as caught:
        parse_config(text)
    assert caught.value.reason == "config_invalid" and cause in caught.value.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_saved_on_windows_is_read_and_edited_as_it_is(tmp_path: Path, encoding: str) -> None:
    def saved(text: str) -> bytes:
        return ("\ufeff" + text.replace("\n", "\r\n")).encode(encoding)

    path, text = tmp_path / "config.toml", "# Café\n[keep_warm]\npings = false\n"
    path.write_bytes(saved(EXAMPLE))
    assert parse_config(read_config_text(path)) == parse_config(EXAMPLE)
    path.write_bytes(saved(text))
    save_settings(path, "keep_warm", {"pings": True})
    assert path.read_bytes() == saved(text.replace("false", "true"))
