from hrn_jax.cases.case import Case, Defendant, Judgment, Relationship
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.cases.terms import Term
from hrn_jax.reports.prediction_page import write_prediction_page
from tests.scoring.samples import noisy_predictions, random_cases

SCRIPT = "</script><script>alert(1)</script><!--"
# 𠮷 takes two UTF-16 units, which would shift every later span.
SENTENCES = ["𠮷田村的王某盗窃了王某1的手机。", "李某在门外望风。", "案发后王某自首。"]
FACT = "".join(SENTENCES)
SPANS = [(FACT.index(sentence), FACT.index(sentence) + len(sentence)) for sentence in SENTENCES]


def example():
    forward = Judgment(("从犯",), ("264",), ("盗窃罪",), Term("detention", 5))
    backward = Judgment(None, ("264",), ("盗窃罪",), Term("imprisonment", 18))
    agreeing, disagreeing = {"forward": forward, "backward": forward}, {"forward": forward, "backward": backward}
    answers = (
        DefendantPrediction("王某", forward, 0.9, "forward", agreeing, attention=((SPANS[0], 0.95), (SPANS[1], 0.05))),
        DefendantPrediction("李某", forward, 0.4, "forward", disagreeing, attention=((SPANS[1], 1.0),)),
        DefendantPrediction("赵某", no_judgment="never named in the fact"),
    )
    case = Case("a", FACT, tuple(Defendant(answer.name) for answer in answers))
    return case, Prediction("a", answers, (Relationship("李某", "王某"),), 0.75, unread=(SPANS[2],))


def text_of(page, selector):
    return "".join(page.locator(selector).all_text_contents())


def test_shows_the_fact_and_each_chain(tmp_path, open_page):
    write_prediction_page(tmp_path / "page.html", [example()], note="Synthetic cases")
    page = open_page(tmp_path / "page.html")
    assert text_of(page, "#fact") == FACT
    assert page.locator("#fact .name").all_text_contents() == ["王某", "李某", "王某"]
    colours = page.locator("#fact .name").evaluate_all("names => names.map(name => getComputedStyle(name).color)")
    assert colours[0] == colours[2] != colours[1]
    assert text_of(page, "#fact .unread") == SENTENCES[2] and "75%" in text_of(page, "#unread")
    assert text_of(page, ".relationship") == "李某 helped 帮助 王某"
    agreeing, disagreeing, unnamed = page.locator(".defendant").all_text_contents()
    assert "forward and backward agree" in agreeing and "uncalibrated" in agreeing and "从犯 (accessory)" in disagreeing
    terms = [text.split()[0] for text in page.locator(".chains .differs td").all_text_contents()]
    assert terms == ["拘役五个月", "有期徒刑一年六个月"]
    assert "never named in the fact" in unnamed
    assert "Synthetic cases" in text_of(page, "header") and "research tool" in text_of(page, "header")


def test_choosing_a_defendant_highlights_their_sentences(tmp_path, open_page):
    write_prediction_page(tmp_path / "page.html", [example()])
    page = open_page(tmp_path / "page.html")
    assert text_of(page, ".attended") == ""
    page.get_by_role("button", name="李某").click()
    assert text_of(page, ".attended") == SENTENCES[1]
    assert "attention for 李某, not proof" in text_of(page, "#attention")
    page.locator("#fact .name").first.click()
    assert text_of(page, ".attended") == SENTENCES[0]
    page.get_by_role("button", name="王某").press("Enter")
    assert text_of(page, ".attended") == ""


def test_markup_in_a_users_text_stays_text(tmp_path, open_page):
    name, charge, fact = "甲" + SCRIPT, "罪" + SCRIPT, f"被告人甲{SCRIPT}，<img src=x onerror=alert(2)>\u2028"
    chains = {SCRIPT: Judgment(charges=(charge,)), "backward": Judgment(charges=("盗窃罪",))}
    answer = DefendantPrediction(name, chains[SCRIPT], 0.5, SCRIPT, chains, attention=(((0, len(fact)), 1.0),))
    item = Case(SCRIPT, fact, (Defendant(name),)), Prediction(SCRIPT, (answer,), (Relationship(name, name),))
    write_prediction_page(tmp_path / "page.html", [item], note=SCRIPT)
    page = open_page(tmp_path / "page.html")
    page.locator(".defendant button").click()
    assert (text_of(page, ".attended"), text_of(page, "#fact .name"), text_of(page, ".note")) == (fact, name, SCRIPT)
    assert charge in text_of(page, ".defendant") and charge in text_of(page, "nav a")
    assert page.locator("script:not([type]), img").count() == 1


def test_2000_long_cases_can_be_searched_and_only_one_is_drawn(tmp_path, open_page):
    cases = random_cases(2000, repeats=80)
    predictions = noisy_predictions(cases, right=0.95)
    write_prediction_page(tmp_path / "page.html", zip(cases, predictions, strict=True))
    page = open_page(tmp_path / "page.html")
    assert page.evaluate("document.querySelectorAll('*').length") < 15_000
    page.check("#only-disagreeing")
    disagreeing = sum(not all(one.chains_agree for one in prediction.defendants) for prediction in predictions)
    assert text_of(page, "#count") == f"{disagreeing} of 2000 cases"
    page.uncheck("#only-disagreeing")
    page.fill("#search", "CASE-1999")
    page.locator("nav a:not([hidden])").click()
    page.locator("#case-id", has_text="case-1999").wait_for()
    assert text_of(page, "#fact") == cases[-1].fact


def test_no_cases(tmp_path, open_page):
    write_prediction_page(tmp_path / "page.html", [])
    assert text_of(open_page(tmp_path / "page.html"), "#count") == "0 of 0 cases"
