"""The time and peak memory of each feature, through the command line, Python and the server, at two sizes of input.

The documented figures are for LeCaRD's candidate judgments (Ma et al., SIGIR 2021; github.com/myx666/LeCaRD), and for
the cases that `extract` makes of them. Inputs that are too short for a row are repeated, and cases are varied as well.
Rows that use a model find its programs compiled and the decided cases indexed. The others start from an empty cache.
Memory is that of the largest process. The last column is the median for the server, and otherwise the mean.
"""

import argparse
import collections
import contextlib
import dataclasses
import fnmatch
import functools
import html
import io
import itertools
import multiprocessing
import os
import random
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import requests

import hrn_jax
from hrn_jax.cases.case import Case
from hrn_jax.errors import UserError
from hrn_jax.formats.case_sheets import write_case_sheet
from hrn_jax.formats.readers import read_cases
from hrn_jax.formats.serial import write_cases
from hrn_jax.judgments.sources import documents_in, sources_in

T = TypeVar("T")

_LARGER = 10
_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_RUNS_OF_A_SHORT_COMMAND = 5
_WORD_NAMESPACE = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_PARTICULARS = "被告人{}，男，1980年1月1日出生，汉族，初中文化，无业，住某市某区。于2021年3月2日被刑事拘留。"
_INDICTMENT = """某某区人民检察院
起诉书
某检刑诉〔2021〕12号
{particulars}
本案由某市公安局侦查终结，于2021年5月1日向本院移送审查起诉。本院受理后，依法讯问了被告人，审查了全部案件材料。
经依法审查查明：
{fact}
认定上述事实的证据如下：
1.书证；2.证人证言；3.被害人陈述；4.被告人的供述与辩解；5.鉴定意见。
本院认为，被告人{names}的行为触犯了《中华人民共和国刑法》，应当以{charges}追究其刑事责任。
此致
某某区人民法院
"""


class Cost(NamedTuple):
    seconds: float
    peak_rss: int
    median_request: float | None = None  # In seconds.


class CommandFailed(Exception):
    """Holds what the command wrote to standard error."""


@dataclasses.dataclass(frozen=True)
class Inputs:
    """What one measurement reads, by name. Each is a path, and a file is written when it is first asked for."""

    flags: argparse.Namespace
    count: int
    model: str
    shared: Path  # For the files that other measurements read too.
    folder: Path

    def __getitem__(self, name: str) -> str:
        given = {"model": self.model, "valid": self.flags.cases, "decided": self.flags.train}
        given["out"] = str(self.folder / "out")
        if name in given:
            return given[name]
        suffix = {"sheet": ".xlsx", "zip": ".zip", "documents": "", "indictments": "", "mt5": ""}.get(name, ".jsonl")
        path = self.shared / f"{name}-{1 if name in ('one', 'mt5') else self.count}{suffix}"
        if not path.exists():
            _in_new_process(self._write, name, path)
        return str(path)

    def _write(self, name: str, path: Path) -> None:
        match name:
            case "train":
                cases = list(read_cases(self.flags.train))
                write_cases(path, _varied(cases, (index % len(cases) for index in range(self.count))))
            case "cases" | "one":
                cases = list(read_cases(self.flags.cases))
                write_cases(path, _varied(cases, _of_all_lengths(cases, 1 if name == "one" else self.count)))
            case "sheet":
                write_case_sheet(path, read_cases(self["cases"]))
            case "answers":
                _run(f"predict --model={{model}} --cases={{cases}} --out={shlex.quote(str(path))}", self)
            case "mt5":
                from benchmarks.random_model import random_model

                Path(random_model("google/mt5-small", self.flags.cases, with_weights=False)).rename(path)
            case "zip":
                with zipfile.ZipFile(path, "w") as archive:
                    for file in Path(self["documents"]).iterdir():
                        archive.writestr(f"{file.stem}.docx", _word_file(file.read_text("utf-8")))
            case "documents" | "indictments":
                texts = _judgments(self.flags.documents) if name == "documents" else _indictments(self.flags.cases)
                path.mkdir()
                for number, text in enumerate(itertools.islice(itertools.cycle(texts), self.count)):
                    (path / f"{number}.txt").write_text(text, "utf-8")


def _of_all_lengths(cases: Sequence[Case], count: int) -> list[int]:
    """Indices: of each equal share of the cases by length, the one nearest to its mean. So a few are like many."""
    lengths = [len(case.fact) for case in cases]
    by_length, chosen = sorted(range(len(cases)), key=lengths.__getitem__), []
    for start, end in itertools.pairwise(place * len(cases) // count for place in range(count + 1)):
        share = by_length[start : max(end, start + 1)]
        mean = statistics.mean(lengths[index] for index in share)
        chosen.append(min((abs(lengths[index] - mean), index) for index in share)[1])
    random.Random(0).shuffle(chosen)
    return chosen


def _varied(cases: Sequence[Case], indices: Iterable[int]) -> Iterator[Case]:
    """Each time that a case recurs, its fact starts at another sentence, so that no two are alike."""
    turns = collections.Counter[int]()
    for index in indices:
        case, turn = cases[index], turns[index]
        turns[index] += 1
        sentences = case.fact.split("。")
        cut = turn % len(sentences)
        fact = "。".join([f"第{turn}号", *sentences[cut:], *sentences[:cut]]) if turn else case.fact
        yield dataclasses.replace(case, id=f"{turn}-{index}", fact=fact)


def _judgments(path: str) -> Iterator[str]:
    return (one.text for source in sources_in([path]) for one in documents_in(source) if not one.unreadable)


def _indictments(path: str) -> Iterator[str]:
    """Each case's fact inside a prosecutor's form. The most usual come first, by defendants and then by length."""
    cases = list(read_cases(path))
    defendants = statistics.median(len(case.names) for case in cases)
    length = statistics.median(len(case.fact) for case in cases)
    for case in sorted(cases, key=lambda case: (abs(len(case.names) - defendants), abs(len(case.fact) - length))):
        charges = dict.fromkeys(charge for one in case.defendants for charge in one.judgment.charges or ())
        particulars = "\n".join(map(_PARTICULARS.format, case.names))
        names = "、".join(case.names)
        yield _INDICTMENT.format(particulars=particulars, fact=case.fact, names=names, charges="、".join(charges))


def _word_file(text: str) -> bytes:
    """With only the part that holds the text."""
    body = "".join(f"<p><r><t>{html.escape(line)}</t></r></p>" for line in text.splitlines())
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", f'<document xmlns="{_WORD_NAMESPACE}"><body>{body}</body></document>')
    return file.getvalue()


def _in_new_process(work: Callable[..., T], *arguments: object) -> T:
    """Keeps this process small, since a command's peak memory is at least that of the process that starts it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _arguments(command: str, inputs: Inputs) -> list[str]:
    return [sys.executable, "-m", "hrn_jax", *(word.format_map(inputs) for word in shlex.split(command))]


@contextlib.contextmanager
def _started(arguments: list[str], inputs: Inputs) -> Iterator[subprocess.Popen]:
    with (
        open(inputs.folder / "log", "w") as log,
        subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=log, encoding="utf-8") as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def _wait(process: subprocess.Popen, inputs: Inputs, *, kill: bool = False) -> int:
    """Gives the process's peak memory."""
    if kill:
        process.kill()
    assert process.stdout
    process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode and not kill:
        raise _failure(inputs)
    return usage.ru_maxrss


def _failure(inputs: Inputs) -> CommandFailed:
    return CommandFailed((inputs.folder / "log").read_text("utf-8"))


def _run(command: str, inputs: Inputs) -> Cost:
    """The whole process."""
    arguments = _arguments(command, inputs)
    started = time.perf_counter()
    with _started(arguments, inputs) as process:
        peak = _wait(process, inputs)
    return Cost(time.perf_counter() - started, peak)


def _second_run(command: str, inputs: Inputs) -> Cost:
    """With the prepared copy that the first run has cached."""
    _run(command, inputs)
    return _run(command, inputs)


def _median_run(command: str, inputs: Inputs) -> Cost:
    return sorted(_run(command, inputs) for _ in range(_RUNS_OF_A_SHORT_COMMAND))[_RUNS_OF_A_SHORT_COMMAND // 2]


def _to_first_step(command: str, inputs: Inputs) -> Cost:
    arguments, metrics = _arguments(command, inputs), Path(inputs["out"], "metrics.jsonl")
    started = time.perf_counter()
    with _started(arguments, inputs) as process:
        while not (metrics.exists() and metrics.stat().st_size):
            if process.poll() is not None:
                raise _failure(inputs)
            time.sleep(0.05)
        return Cost(time.perf_counter() - started, _wait(process, inputs, kill=True))


def _in_python(work: Callable[[Inputs], Callable[[], object]], inputs: Inputs) -> Cost:
    """`work` loads what it needs, which is not timed, and gives the calls that are."""
    return _in_new_process(_time_calls, work, inputs)


def _time_calls(work: Callable[[Inputs], Callable[[], object]], inputs: Inputs) -> Cost:
    calls = work(inputs)
    started = time.perf_counter()
    calls()
    return Cost(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def _extracting(inputs: Inputs) -> Callable[[], object]:
    from hrn_jax.judgments.extraction import extract_case

    texts = [path.read_text("utf-8") for path in Path(inputs["documents"]).iterdir()]

    def extract() -> None:
        for text in texts:
            with contextlib.suppress(UserError):  # An appeal, say.
                extract_case(text)

    return extract


def _predicting(inputs: Inputs, *, singly: bool = False, explain: bool = False, similar: bool = False) -> Any:
    from hrn_jax.inference.similar import CaseIndex

    model, cases = hrn_jax.load(inputs["model"]), list(read_cases(inputs["cases"]))
    index = CaseIndex.open(inputs["decided"]) if similar else None
    predict = partial(model.predict_many, explain=explain, similar=index)
    model.warm_up()
    list(predict(cases[:1], explain=False))
    batches = [[case] for case in cases] if singly else [cases]
    return lambda: [list(predict(batch)) for batch in batches]


def _serving(flags: str, route: str, inputs: Inputs) -> Cost:
    """One client's requests, one after another, once the server is ready."""
    bodies: list[dict[str, Any]]
    if route.startswith("cases"):
        bodies = [{"data": path.read_bytes()} for path in Path(inputs["documents"]).iterdir()]
    else:
        bodies = [{"json": {"fact": case.fact, "defendants": case.names}} for case in read_cases(inputs["cases"])]
    arguments = _arguments(f"serve --model={{model}} --port=0 {flags}", inputs)
    with _started(arguments, inputs) as process, requests.Session() as session:
        assert process.stdout
        if not (ready := process.stdout.readline()):
            raise _failure(inputs)
        url = next(word for word in ready.split() if word.startswith("http://")) + route
        session.trust_env = False  # No proxy.
        seconds = []
        for body in bodies:
            started = time.perf_counter()
            response = session.post(url, **body)
            seconds.append(time.perf_counter() - started)
            if not response.ok and not (response.status_code == 422 and "data" in body):  # A ruling is refused, say.
                raise CommandFailed(response.text)
        return Cost(sum(seconds), _wait(process, inputs, kill=True), statistics.median(seconds))


class Row(NamedTuple):
    size: int  # The cases or documents in the smaller input. 0 for a row that reads neither.
    measure: Callable[[Inputs], Cost]
    models: Literal["none", "first", "each"] = "first"


_TRAIN = "train --workdir={out} --config.data.train={train} --config.data.valid={valid}"
_PREPARE = _TRAIN + " --config=base --config.model.pretrained={mt5} --dry_run"
_SCRATCH = _TRAIN + " --config=scratch --config.train.log_every=1"
_PREDICT = "predict --model={model} --cases={cases}"
_EVAL = "eval --model={model} --cases={cases}"
ROWS = {
    "extract": Row(100, partial(_run, "extract {documents} --out={out}.jsonl"), "none"),
    "extract-word-zip": Row(100, partial(_run, "extract {zip} --out={out}.xlsx"), "none"),
    "check": Row(490, partial(_run, "check {train}"), "none"),
    "prepare": Row(2400, partial(_run, _PREPARE), "none"),
    "prepare-again": Row(490, partial(_second_run, _PREPARE), "none"),
    "train-linear": Row(2400, partial(_run, _TRAIN + " --config=linear"), "none"),
    "train-quick": Row(490, partial(_run, _TRAIN + " --config=quick"), "none"),
    "train-first-step": Row(146, partial(_to_first_step, _SCRATCH), "none"),
    "indictment": Row(1, partial(_median_run, "predict --model={model} --fact {indictments}"), "each"),
    "predict": Row(100, partial(_run, _PREDICT), "each"),
    "explain": Row(10, partial(_run, _PREDICT + " --explain")),
    "similar": Row(100, partial(_run, _PREDICT + " --similar={decided}")),
    "similar-index": Row(500, partial(_run, "predict --model={model} --cases={one} --similar={train}")),
    "spreadsheet": Row(100, partial(_run, "predict --model={model} --cases={sheet} --out={out}.xlsx")),
    "report": Row(10, partial(_run, _PREDICT + " --report={out}.html")),
    "eval": Row(100, partial(_run, _EVAL)),
    "eval-report": Row(100, partial(_run, _EVAL + " --report={out}.html")),
    "compare": Row(100, partial(_run, "compare model={answers} court={cases} --cases={cases}")),
    "export": Row(0, partial(_run, "export --workdir={model} --out={out}")),
    "python-extract": Row(100, partial(_in_python, _extracting), "none"),
    "python-predict": Row(100, partial(_in_python, _predicting)),
    "python-singly": Row(10, partial(_in_python, partial(_predicting, singly=True))),
    "python-explain": Row(10, partial(_in_python, partial(_predicting, explain=True))),
    "python-similar": Row(100, partial(_in_python, partial(_predicting, similar=True))),
    "server-document": Row(10, partial(_serving, "", "cases?name=document.txt")),
    "server-predict": Row(10, partial(_serving, "", "predict"), "each"),
    "server-explain": Row(10, partial(_serving, "", "predict?explain=true"), "each"),
    "server-similar": Row(10, partial(_serving, "--similar={decided}", "predict")),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", required=True, help="labelled cases to train on, and to find similar ones among")
    parser.add_argument("--cases", required=True, help="other labelled cases, to predict")
    parser.add_argument("--documents", required=True, help="whole judgments: a folder, a zip or a table of them")
    parser.add_argument("--models", required=True, nargs="+", help="work directories; most rows use only the first")
    parser.add_argument("--rows", nargs="+", default=["*"], help=f"names or patterns among: {', '.join(ROWS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every input")
    flags = parser.parse_args()
    if unknown := [pattern for pattern in flags.rows if not fnmatch.filter(ROWS, pattern)]:
        parser.error(f"no row matches {unknown[0]}")
    print(f"| row | model | inputs | s | MB | s on {_LARGER} times as many | MB | ratio | ms for each |")
    print("| --- | --- |" + " ---: |" * 7)
    failed = []
    with tempfile.TemporaryDirectory() as shared:
        for name, row in ROWS.items():
            if not any(fnmatch.fnmatch(name, pattern) for pattern in flags.rows):
                continue
            for model in {"none": [""], "first": flags.models[:1], "each": flags.models}[row.models]:
                try:
                    cells = _cells(row, model, flags, Path(shared))
                except (CommandFailed, UserError) as error:  # As `eval` does on unlabelled cases. The rest may work.
                    cells = ["failed", *[""] * 6]
                    failed.append(f"{name}: {error}")
                print(f"| {' | '.join([name, Path(model).name, *cells])} |", flush=True)
    sys.exit("\n".join(failed) or None)


def _cells(row: Row, model: str, flags: argparse.Namespace, shared: Path) -> list[str]:
    def measure(count: int) -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HRN_CACHE"] = f"{shared if model else folder}/cache"
            if model:
                _warm_the_cache(model, flags.train)
            return row.measure(Inputs(flags, count, model, shared, Path(folder)))

    def shown(cost: Cost) -> list[str]:
        return [f"{cost.seconds:.2f}", f"{cost.peak_rss * _BYTES_PER_RSS_UNIT / 1e6:,.0f}"]

    if not row.size:
        return ["", *shown(measure(0)), "", "", "", ""]
    count = max(round(flags.scale * row.size), 1)
    small, large = measure(count), measure(_LARGER * count)
    each = large.median_request or large.seconds / (_LARGER * count)
    return [f"{count:,}", *shown(small), *shown(large), f"{large.seconds / small.seconds:.1f}", f"{1000 * each:,.1f}"]


@functools.cache
def _warm_the_cache(model: str, decided: str) -> None:
    _in_new_process(_compile_and_index, model, decided)


def _compile_and_index(model: str, decided: str) -> None:
    from hrn_jax.inference.similar import CaseIndex

    hrn_jax.load(model).warm_up()
    CaseIndex.open(decided)


if __name__ == "__main__":
    main()
