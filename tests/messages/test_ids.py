import pytest

from gate.messages.ids import DecisionId, ref_of


def test_a_decisions_id_is_read_as_it_was_written():
    text = DecisionId.spell(ref_of("bot", 7), "sha256:" + "ab" * 32, 12)
    assert str(id := DecisionId.parse(text)) == text
    assert (id.stem, id.step) == (f"{ref_of('bot', 7)}-abababab", 12)
    assert id.is_of("ab" * 32) and not id.is_of("ab" * 31 + "cd")


@pytest.mark.parametrize("text", ["", "-", "x", "a-²", "a--" + "9" * 5_000])
def test_other_text_names_no_draft_and_no_step(text):
    assert not DecisionId.split(text).is_of("ab" * 32)
    assert DecisionId.split(text).step == 0
    with pytest.raises(ValueError, match="not the id of a decision"):
        DecisionId.parse(text)
