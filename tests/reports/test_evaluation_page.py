import pytest
from sklearn.metrics import confusion_matrix, f1_score

from hrn_jax.cases.case import Case, Defendant
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.reports.evaluation_page import write_evaluation_page
from hrn_jax.scoring.evaluation import evaluate
from tests.scoring.samples import answer_to, charged, gold_case, noisy_predictions, random_cases

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def show(tmp_path, open_page):
    def write_and_open(cases, predictions, **options):
        write_evaluation_page(tmp_path / "page.html", cases, predictions, evaluate(cases, predictions), **options)
        return open_page(tmp_path / "page.html")

    return write_and_open


def cells(page, rows):
    return page.locator(rows).evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")


def test_figures_match_scikit_learn_and_the_plots_draw(show):
    cases = random_cases(60)
    predictions = noisy_predictions(cases)
    training = [{"step": step, "loss": 1 / step, "loss_$a_": 2 / step, "loss_backward": None} for step in (1, 2, 3)]
    validation = [{"step": 3, "score": 1.0, "accuracy": {"term": 0.5}}]
    page = show(cases, predictions, training_log=training, validation_log=validation)
    gold, predicted = (
        [one.judgment.term.term_class for item in items for one in item.defendants] for items in (cases, predictions)
    )
    matrix = [[int(cell or 0) for cell in row[1:]] for row in cells(page, ".matrix tr")[1:]]
    assert matrix == confusion_matrix(gold, predicted, labels=range(11)).tolist()
    f1 = [row[-1] for row in cells(page, "#per-label section:last-child tbody tr")]
    assert f1 == [f"{100 * value:.2f}" for value in f1_score(gold, predicted, average=None)]
    assert page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)") == [True] * 3


def test_mistakes_are_ranked_and_markup_stays_text(show):
    names, confidences = ("甲", "乙" + SCRIPT, "丙", "丁"), (0.6, 0.9, 0.99, 0.3)
    case = Case(SCRIPT, "事实" + SCRIPT, tuple(Defendant(name, charged("盗窃罪")) for name in names))
    judgments = map(charged, (SCRIPT, SCRIPT, "盗窃罪", "诈骗罪"))
    prediction = Prediction(SCRIPT, tuple(map(DefendantPrediction, names, judgments, confidences)))
    page = show([case], [prediction, Prediction("unknown" + SCRIPT, ())], note=SCRIPT)
    assert cells(page, "#confused-charges tbody tr") == [["盗窃罪", SCRIPT, "2"], ["盗窃罪", "诈骗罪", "1"]]
    assert page.locator("summary [lang]").all_text_contents() == [names[1], "甲", "丁"]
    page.locator("summary").last.click()
    assert page.locator("details .fact").last.inner_text() == case.fact
    assert "unknown" + SCRIPT in page.locator("#scores .warning").inner_text()
    assert page.locator("script").count() == 0


def test_another_systems_charges_alone(show):
    page = show([gold_case(0, [charged("盗窃罪")] * 2)], [answer_to(0, [charged("盗窃罪")])])
    assert cells(page, "#scores tbody tr") == [["charges 罪名", "2", "50.00", "100.00", "50.00", "66.67"]]
    assert page.locator("img, #mistakes, #term-confusion").count() == 0
