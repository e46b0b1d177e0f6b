from hrn_jax.cases.case import Judgment, Relationship
from hrn_jax.cases.prediction import DefendantPrediction, Prediction
from hrn_jax.cases.terms import Term
from hrn_jax.reports.terminal import print_prediction


def test_prints_each_defendants_chain(capsys):
    forward = Judgment(("从犯", "自首"), ("264",), ("盗窃罪",), Term("detention", 5))
    chains = {"forward": forward, "backward": Judgment(term=Term("life", None))}
    answers = (
        DefendantPrediction("[被告A]", forward, 0.999, "forward", chains),
        DefendantPrediction("赵某", no_judgment="never named in the fact"),
    )
    relationships = (Relationship("[被告A]", "王某"), Relationship("李某", "王某"))
    print_prediction(Prediction(7, answers, relationships, fact_read=0.4))
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if line.strip()] == [
        "Case 7",
        "The model read 40% of the fact.",
        "[被告A]",
        "relationships [被告A] helped 王某",
        "circumstances 从犯 (accessory); 自首 (surrender)",
        "articles 264",
        "charges 盗窃罪",
        "term 拘役五个月 (5 months, class 9)",
        "confidence >99% (uncalibrated)",
        "chains disagree; forward is more confident",
        "backward said 无期徒刑 (life imprisonment, class 0)",
        "赵某",
        "no judgment never named in the fact",
    ]


def test_a_users_text_cannot_steer_the_terminal(capsys):
    text = "[red]:smile:[/]\x1b[2J\x9b\u202e"
    answer = DefendantPrediction(text, Judgment(charges=(text,)), 0.5)
    print_prediction(Prediction(text, (answer,), calibrated=True))
    printed = capsys.readouterr().out
    assert printed.count(r"[red]:smile:[/]\x1b[2J\x9b\u202e") == 3
    assert "\x1b" not in printed and "uncalibrated" not in printed
