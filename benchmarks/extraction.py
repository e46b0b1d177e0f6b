"""How far `extract` agrees with a second reading of the same judgments, what its facts lose and leak, and its speed.

The documented figures are for LeCaRD's candidate judgments (Ma et al., SIGIR 2021; github.com/myx666/LeCaRD).
"""

import argparse
import collections
import json
import os
import re
import subprocess
import sys
import tempfile
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from hrn_jax.cases.case import Case
from hrn_jax.cases.terms import Term
from hrn_jax.formats.readers import read_cases
from hrn_jax.judgments.sources import Document, documents_in, sources_in

_KINDS = ("charges", "term", "articles", "circumstances")

# These measures share no pattern with the rules that they measure.
_ACT_OR_AMOUNT = re.compile(r"\d{4}年\d{1,2}月(?:\d{1,2}日)?|\d[\d.]*[万余]*(?:元|克)")  # An act is known by its date.
_BEFORE_ITS_EVIDENCE = re.compile(r"(\S+)\s+(?:认定)?(?:上述|以上)(?:犯罪)?事实")
_NO_PART_OF_THE_CRIME = re.compile("出生|判处|罚金|释放|[工理养葬通]费|原告人|辩|证[实言明据]|供述|矫正|具结")
_SENTENCE = re.compile(r"。(?![^。]*(?:\d年|曾|因))[^。]*(?:判处|判决如下)")
_OPINION = re.compile(
    "[主从累]犯(?!罪)|自首|坦白|立功|[未既]遂|从[轻重]处罚|量刑建议|建议判处|数额(?:特别)?(?:较大|巨大)|本院认为"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", required=True, help="whole judgments, as `extract` takes them")
    parser.add_argument("--twins", required=True, nargs="+", help="labelled case files that share some of their ids")
    parser.add_argument("--times", type=int, default=10, help="how many copies the second run reads")
    parser.add_argument("--disagreements", action="store_true", help="list them, and the losses and leaks")
    flags = parser.parse_args()
    texts = {document.id: document.text for document in _documents(flags.documents)}
    with tempfile.TemporaryDirectory() as folder:
        for times in sorted({1, flags.times}):
            _write_copies(f"{folder}/documents.jsonl", flags.documents, times)
            seconds, megabytes = _run(f"{folder}/documents.jsonl", f"{folder}/cases-{times}.jsonl")
            count = times * len(texts)
            print(f"{count:,} documents: {count / seconds:.0f} a second of CPU time, {megabytes:.0f} MB at most")
        cases = {case.id: case for case in read_cases(f"{folder}/cases-1.jsonl")}
    twins = [twin for path in flags.twins for twin in read_cases(path) if twin.id in texts]
    _print_agreement(cases, twins, flags.disagreements)
    _print_losses(texts, cases, flags.disagreements)
    _print_leaks(list(cases.values()), flags.disagreements)


def _documents(path: str) -> Iterator[Document]:
    return (document for source in sources_in([path]) for document in documents_in(source))


def _write_copies(path: str, source: str, times: int) -> None:
    with open(path, "w", encoding="utf-8") as file:
        for copy in range(times):
            for id, text, _ in _documents(source):
                print(json.dumps({"id": f"{id}-{copy}" if copy else id, "text": text}, ensure_ascii=False), file=file)


def _run(documents: str, out: str) -> tuple[float, float]:
    """The whole command, with its start."""
    command = [sys.executable, "-m", "hrn_jax.extract", documents, f"--out={out}"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("extract failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def _print_agreement(cases: Mapping[str | int, Case], twins: Sequence[Case], listed: bool) -> None:
    """Over the twins' defendants in the extracted cases. One that is missing, or left unlabelled, disagrees."""
    found = [twin for twin in twins if twin.id in cases]
    print(f"A case for {len(found)} of the {len(twins)} documents with a twin ({len(found) / len(twins):.1%})")
    agreed: dict[str, list[bool]] = collections.defaultdict(list)
    for twin in found:
        ours = {defendant.name: defendant.judgment for defendant in cases[twin.id].defendants}
        for defendant in twin.defendants:
            for kind in _KINDS:
                own, theirs = getattr(ours.get(defendant.name), kind, None), getattr(defendant.judgment, kind)
                if theirs is not None:
                    agreed[kind].append(
                        own is not None and (_same_term(own, theirs) if kind == "term" else {*own} == {*theirs})
                    )
                    if listed and not agreed[kind][-1]:
                        print(f"  {twin.id} {defendant.name}, {kind}: {own}, but the twin has {theirs}")
    for kind in _KINDS:
        if votes := agreed[kind]:
            print(f"{kind}: {sum(votes) / len(votes):.1%} of {len(votes):,} defendants")


def _same_term(own: Term, theirs: Term) -> bool:
    """The twins do not tell a fine alone from no penalty, nor a suspended death sentence from death."""
    is_death = own.kind.endswith("death") and theirs.kind.endswith("death")
    return own == theirs or own.months == theirs.months == 0 or is_death


def _proved_findings(text: str) -> str:
    """The paragraph before each 上述事实 that follows 经审理查明. Those are findings by any reading."""
    return "。".join(_BEFORE_ITS_EVIDENCE.findall(text.partition("经审理查明")[2]))


def _acts_and_amounts(text: str) -> set[str]:
    return set(_ACT_OR_AMOUNT.findall(re.sub(r"(?<=\d),(?=\d{3}(?![\d年]))", "", unicodedata.normalize("NFKC", text))))


def _print_losses(texts: Mapping[str | int, str], cases: Mapping[str | int, Case], listed: bool) -> None:
    """The dates and amounts of the findings that a case's fact lacks."""
    total = lost = cases_with_a_loss = 0
    for id, text in texts.items():
        if id in cases:
            sentences = _proved_findings(text).split("。")
            told = "。".join(sentence for sentence in sentences if not _NO_PART_OF_THE_CRIME.search(sentence))
            wanted = _acts_and_amounts(told)
            missing = wanted - _acts_and_amounts(cases[id].fact)
            total, lost, cases_with_a_loss = total + len(wanted), lost + len(missing), cases_with_a_loss + bool(missing)
            if listed and missing:
                print(f"  {id} lacks {len(missing)}: {'、'.join(sorted(missing)[:5])}")
    print(f"Dates and amounts lost from the findings: {lost:,} of {total:,}, in {cases_with_a_loss} cases")


def _print_leaks(cases: Sequence[Case], listed: bool) -> None:
    leaks: dict[str, int] = collections.Counter()
    for case in cases:
        # An earlier conviction may be for the same charge, and is meant to stay.
        told = "。".join(one for one in case.fact.split("。") if not re.search("判处|判刑|释放|劳动教养|行政拘留", one))
        charges = (charge for defendant in case.defendants for charge in defendant.judgment.charges or ())
        found = {
            "a sentence that is no earlier one": next(iter(_SENTENCE.findall("。" + case.fact)), None),
            "a defendant's charge": next((charge for charge in charges if charge in told), None),
            "a legal opinion": next(iter(_OPINION.findall(case.fact)), None),
        }
        for kind, words in found.items():
            leaks[kind] += bool(words)
            if listed and words:
                print(f"  {case.id} gives away {words}")
    print(f"Of {len(cases)} facts, those that hold " + ", ".join(f"{kind}: {count}" for kind, count in leaks.items()))


if __name__ == "__main__":
    main()
