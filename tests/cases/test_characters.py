import random

import opencc
import pytest

from hrn_jax.cases.characters import folded, simplified
from hrn_jax.formats.readers import read_cases


@pytest.mark.parametrize("standard", ["s2t", "s2tw", "s2hk"])
def test_each_regions_traditional_characters_give_the_simplified_text_back(samples, standard):
    facts = [case.fact for case in read_cases(samples / "cail2024.jsonl")]
    for fact in [*facts, "张某拿着刀闯入卫生院，情节显著轻微，价值４６０元（ＡＢ）。"]:
        traditional = opencc.OpenCC(standard).convert(fact)
        assert traditional != fact
        assert simplified(traditional) == fact


def test_simplified_text_is_unchanged():
    text = "於某、王乾为什么把门砸坏了"
    assert opencc.OpenCC("t2s").convert(text) != text
    assert simplified(text) == text
    with_a_rare_name = text * 10 + "李昇"
    assert simplified(with_a_rare_name) == with_a_rare_name


def test_any_text_keeps_its_length():
    rng = random.Random(0)
    characters = [*map(chr, range(0x4E00, 0xA000)), *"\0\n😀\ud83dＡ" * 500]
    for _ in range(100):
        text = "".join(rng.choices(characters, k=50))
        assert len(simplified(text)) == len(folded(text)) == 50
