"""How far `extract` agrees with a second reading of the same judgments, and its speed and memory.

The documented figures are for LeCaRD's candidate judgments (Ma et al., SIGIR 2021; github.com/myx666/LeCaRD).
"""

import argparse
import collections
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence

from hrn_jax.cases.case import Case
from hrn_jax.formats.readers import read_cases
from hrn_jax.judgments.sources import Document, documents_in, sources_in

_KINDS = ("charges", "term", "articles", "circumstances")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", required=True, help="whole judgments, as `extract` takes them")
    parser.add_argument("--twins", required=True, nargs="+", help="labelled case files that share some of their ids")
    parser.add_argument("--times", type=int, default=10, help="how many copies the second run reads")
    parser.add_argument("--disagreements", action="store_true", help="list them")
    flags = parser.parse_args()
    ids = {document.id for document in _documents(flags.documents)}
    with tempfile.TemporaryDirectory() as folder:
        for times in sorted({1, flags.times}):
            _write_copies(f"{folder}/documents.jsonl", flags.documents, times)
            seconds, megabytes = _run(f"{folder}/documents.jsonl", f"{folder}/cases-{times}.jsonl")
            count = times * len(ids)
            print(f"{count:,} documents: {count / seconds:.0f} a second of CPU time, {megabytes:.0f} MB at most")
        cases = {case.id: case for case in read_cases(f"{folder}/cases-1.jsonl")}
    twins = [twin for path in flags.twins for twin in read_cases(path) if twin.id in ids]
    _print_agreement(cases, twins, flags.disagreements)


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
                    agreed[kind].append(own is not None and (own == theirs if kind == "term" else {*own} == {*theirs}))
                    if listed and not agreed[kind][-1]:
                        print(f"  {twin.id} {defendant.name}, {kind}: {own}, but the twin has {theirs}")
    for kind in _KINDS:
        if votes := agreed[kind]:
            print(f"{kind}: {sum(votes) / len(votes):.1%} of {len(votes):,} defendants")


if __name__ == "__main__":
    main()
