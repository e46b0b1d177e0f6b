"""Evidence and the user's own text, around models whose reasons are known."""

import random
import re

import pytest

from hrn_jax.cases.case import Judgment
from hrn_jax.cases.names import split_at_mentions
from hrn_jax.cases.prediction import DefendantPrediction
from hrn_jax.cases.terms import Term
from hrn_jax.inference.evidence import FIRST_ROUND, SECOND_ROUND
from tests.inference.scripted import predictor_of, ranked

NAMES = ["李某", "王某"]
ACT, FRAUD, AMOUNT = "被告人王某撬锁窃取电缆，", "被告人李某虚构项目骗取钱款。", "价值150000元。"
SURRENDER, RECORD = "王某主动投案。", "王某刑满释放未满五年。"
FACT = f"2020年5月1日，{ACT}{AMOUNT}{FRAUD}现场照片已当庭出示。{SURRENDER}{RECORD}"


def by_probability(fact, name):
    def chance(pattern):
        return 0.9 if re.search(pattern, fact) else 0.2

    theft, fraud = chance(f"{name}撬锁"), chance(f"{name}虚构")
    surrender, record, large = chance(f"{name}主动投案"), chance(f"{name}刑满") - 0.1, chance("150000元")
    circumstances = {
        ("自首", "累犯"): surrender * record,
        ("自首",): surrender * (1 - record),
        ("累犯",): (1 - surrender) * record,
        (): (1 - surrender) * (1 - record),
    }
    alternatives = {
        "circumstances": ranked(circumstances),
        "charges": ranked({("盗窃罪",): theft / (theft + fraud), ("诈骗罪",): fraud / (theft + fraud)}),
        "term": ranked({4: large, 7: 1 - large}),
    }
    sets = {kind: alternatives[kind][0].answer for kind in ("circumstances", "charges")}
    judgment = Judgment(**sets, term=Term("imprisonment", 48 if large > 0.5 else 12))
    return DefendantPrediction(name, judgment, 0.5, alternatives=alternatives)


def greedy(fact, name):
    """It writes the article first, and is then sure of the charge. A passage that decides nothing sways the term."""
    full = by_probability(fact, name)
    written = {"articles": full.alternatives["charges"][0].probability, "charges": 1.0}
    return DefendantPrediction(name, full.judgment, 0.5, confidences=written | {"term": 0.9 if "照片" in fact else 0.6})


def quoted(fact, evidence):
    return {key: [fact[start:end] for start, end in spans] for key, spans in evidence.items()}


@pytest.mark.parametrize("model", [by_probability, greedy])
def test_each_answer_gets_the_passages_that_it_rests_on(model):
    fraudster, thief = predictor_of(model).predict(FACT, NAMES, explain=True).defendants
    assert quoted(FACT, fraudster.evidence)["charges"] == [FRAUD]
    assert quoted(FACT, thief.evidence)["term"] == [AMOUNT]
    assert {SURRENDER, RECORD} == set(quoted(FACT, thief.evidence)["circumstances"])
    by_label = quoted(FACT, thief.label_evidence)
    assert (by_label["自首"], by_label["累犯"]) == ([SURRENDER], [RECORD])
    assert by_label["盗窃罪"] == [ACT] and fraudster.evidence["circumstances"] == ()
    assert thief.to_json()["evidence"]["term"] == [[FACT.index(AMOUNT), FACT.index(AMOUNT) + len(AMOUNT)]]


def test_a_facts_heading_is_never_left_out():
    predictor = predictor_of(by_probability)
    predictor.predict("经审理查明：" + FACT, NAMES, explain=True)
    assert all(case.fact.startswith("经审理查明：") for case, _ in predictor.spec.seen)


def test_evidence_changes_no_answer_and_a_given_kind_has_none():
    predictor, known = predictor_of(by_probability), [{"name": "王某", "charges": ["诈骗罪"]}]
    plain, explained = (predictor.predict(FACT, known, given="charges", explain=flag).to_json() for flag in (0, 1))
    assert list(explained["defendants"][0].pop("evidence")) == ["circumstances", "term"]
    assert plain == explained


@pytest.mark.parametrize("sentences", [0, 30, 400])
def test_the_cost_is_bounded_and_no_defendant_vanishes_or_moves(sentences):
    chance = random.Random(sentences)
    filler = [chance.choice(["证人赵某在场，", "涉案物品已扣押。", "无标点" * 40]) for _ in range(sentences)]
    filler.insert(sentences // 2, "。" + FACT)
    fact, predictor = "".join(filler), predictor_of(by_probability)
    _, thief = predictor.predict(fact, NAMES, explain=True).defendants
    asked = [case for case, _ in predictor.spec.seen]
    assert 1 < len(asked) <= 1 + FIRST_ROUND + SECOND_ROUND
    assert {split_at_mentions(case.fact, NAMES).named for case in asked} == {(1, 0)}  # 李某 is named only once.
    assert ACT in quoted(fact, thief.evidence)["charges"][0]


def test_the_model_reads_the_clean_fact_and_spans_point_into_the_users_own():
    def messy(text):
        return text.replace("，", ", ").replace("150000", " １５００００ ").replace("王某撬", "王\u200b某\n撬")

    predictor = predictor_of(by_probability)
    clean, found = (predictor.predict(fact, NAMES, explain=True).defendants[1] for fact in (FACT, messy(FACT)))
    assert (found.judgment, found.statutory_range) == (clean.judgment, clean.statutory_range)
    passages = quoted(messy(FACT), found.evidence)
    assert (passages["charges"], passages["term"]) == ([messy(ACT).strip()], [messy(AMOUNT)])


def test_a_criminal_fact_is_not_declined_for_its_spacing():
    fact = " ".join("王某趁夜窃取电缆，后被抓获。")
    assert predictor_of(by_probability).predict(fact, ["王某"]).defendants[0].no_judgment is None
