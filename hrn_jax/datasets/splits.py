"""The training, validation and test cases of a run."""

import collections
import hashlib
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from hrn_jax.cases.case import OUTCOME_KINDS
from hrn_jax.console import log
from hrn_jax.datasets.corpus import Corpus, corpus_from_file
from hrn_jax.datasets.multiljp import OFFICIAL, Archive, multiljp_corpora
from hrn_jax.datasets.summary import Finding, describe
from hrn_jax.errors import UserError
from hrn_jax.files import Path, PathLike, resolve_path
from hrn_jax.formats.entries import Problem
from hrn_jax.formats.readers import read_entries

_HELD_OUT_SHARE = 0.05
_FEWEST_CASES_TO_HOLD_OUT = 100
_FINDINGS_SHOWN = 5

_OFFICIAL_FILE = re.compile(r"data_(train|valid|test)_v\d[\d.]*\.jsonl")
_USE_MULTILJP_KEY = "For MultiLJP, pass its zip or folder as --config.data.multiljp=PATH and leave data.train unset"
_PAPER_CASES = "18,968 / 2,379 / 2,370"
_PAPER_DEFENDANTS = "80,477"
_PAPER_MEANS = {"articles": 1.06, "charges": 1.06, "relationships": 0.88, "circumstances": 1.19}


class Splits(NamedTuple):
    """A run's corpora. Only the training one is always there."""

    train: Corpus
    valid: Corpus | None
    test: Corpus | None
    is_multiljp: bool


def splits_from_files(
    train: PathLike,
    valid: PathLike | None = None,
    test: PathLike | None = None,
    *,
    split_seed: int = 0,
    columns: str | None = None,
    held_out_ids: Collection[str] = (),
) -> Splits:
    """Without `valid`, some of `train` is held out. A resumed run names those cases by `held_out_ids`."""
    columns = columns or ""
    _advise_on_multiljp(resolve_path(train))
    for path in filter(None, (train, valid, test)):
        next(read_entries(path, columns))  # A wrong path or schema shows at once, before any file is prepared.
    test_corpus = _labelled_corpus(test, "data.test", columns) if test else None
    valid_corpus = _labelled_corpus(valid, "data.valid", columns) if valid else None
    train_corpus = _labelled_corpus(train, "data.train", columns)
    _refuse_verdicts(train_corpus)
    if valid_corpus is None:
        train_corpus, valid_corpus = _hold_out(train_corpus, split_seed, held_out_ids)
    return Splits(train_corpus, valid_corpus, test_corpus, is_multiljp=False)


def multiljp_splits(local: str | None, archive: Archive = OFFICIAL) -> Splits:
    train, valid, test = corpora = multiljp_corpora(local, archive)
    _refuse_verdicts(train)
    summaries = [corpus.summary for corpus in corpora]
    log.info(f"MultiLJP: {len(train):,} / {len(valid):,} / {len(test):,} cases (paper: {_PAPER_CASES})")
    log.info(f"  {sum(summary.defendants for summary in summaries):,} defendants (paper: {_PAPER_DEFENDANTS})")
    for kind, published in _PAPER_MEANS.items():
        labels = sum(summary.labels.get(kind, 0) for summary in summaries)
        labelled = sum(summary.labelled.get(kind, 0) for summary in summaries)
        log.info(f"  {labels / max(labelled, 1):.2f} {kind} per defendant (paper: {published})")
    return Splits(train, valid, test, is_multiljp=True)


def log_summary(splits: Splits) -> None:
    """Logs a short form of what `check` prints."""
    earlier: dict[str, Corpus] = {}
    for split, corpus in (("train", splits.train), ("valid", splits.valid), ("test", splits.test)):
        if corpus is not None:
            log.info(f"{split}: {describe(corpus.summary)}")
            shared = {f"facts shared with {name}": _shared_facts(corpus, other) for name, other in earlier.items()}
            for title, findings in (corpus.summary.problems() | shared).items():
                if findings:
                    log.warning(f"{split}: {title}: {len(findings):,}{_first_findings(findings, corpus)}")
            _log_unseen_labels(split, corpus, splits.train)
            earlier[split] = corpus


def _shared_facts(corpus: Corpus, other: Corpus) -> list[Finding]:
    lines = dict(zip(other.summary.fact_digests, other.summary.lines, strict=True))
    own = zip(corpus.summary.lines, corpus.summary.fact_digests, strict=True)
    return [Finding(line, f"same as {other.source}, line {lines[digest]}") for line, digest in own if digest in lines]


def _first_findings(findings: Sequence[Finding], corpus: Corpus) -> str:
    shown = [f"{corpus.source}, line {line}: {detail}" for line, detail in findings[:_FINDINGS_SHOWN]]
    more = [f"and {len(findings) - len(shown):,} more"] if len(findings) > len(shown) else []
    return "".join(f"\n  {text}" for text in shown + more)


def _log_unseen_labels(split: str, corpus: Corpus, train: Corpus) -> None:
    for kind in ("circumstances", "articles", "charges"):
        known = getattr(train.labels, kind)
        if known and (unseen := [label for label in getattr(corpus.labels, kind) if label not in known]):
            log.warning(f"{split}: {kind} that no training case has: {' '.join(unseen)}")


def _advise_on_multiljp(train: Path) -> None:
    if train.suffix == ".zip" or train.is_dir():
        raise UserError(f"data.train takes one file of cases, and {train} is a zip or a folder. {_USE_MULTILJP_KEY}.")
    if _OFFICIAL_FILE.fullmatch(train.name):
        log.warning(
            f"{train} looks like an official MultiLJP file. As data.train it keeps all of its labels, so scores "
            f"will not compare with the paper's, and one broken line stops it. {_USE_MULTILJP_KEY}."
        )


def _labelled_corpus(path: PathLike, key: str, columns: str) -> Corpus:
    corpus = corpus_from_file(path, columns)
    if not set(corpus.labels.kinds) & set(OUTCOME_KINDS):
        causes = corpus.summary.found(Problem.MISSPELT_KEY) + corpus.summary.found(Problem.ODD_LABEL)
        raise UserError(
            f"{key}: {path} has no labels: no defendant has articles, charges or a readable term. "
            "Give a labelled file; unlabelled cases are for python -m hrn_jax.predict."
            + _first_findings(causes, corpus)
        )
    return corpus


def _refuse_verdicts(corpus: Corpus) -> None:
    verdicts = corpus.summary.found(Problem.VERDICT)
    if 2 * len(verdicts) > len(corpus):
        raise UserError(
            f"{len(verdicts):,} of the {len(corpus):,} training facts contain their own verdict, so a model would "
            "learn to copy it and its scores would mean nothing. Cut each fact before the court's reasoning, or make "
            f"cases from the whole judgments with python -m hrn_jax.extract.{_first_findings(verdicts, corpus)}"
        )


def _hold_out(corpus: Corpus, seed: int, ids: Collection[str]) -> tuple[Corpus, Corpus | None]:
    if len(corpus) < _FEWEST_CASES_TO_HOLD_OUT:
        log.info(f"No data.valid, and under {_FEWEST_CASES_TO_HOLD_OUT} cases: training on all, without validation.")
        return corpus, None
    # Ordered by a hash, so that no library's random numbers can move the split.
    order = sorted(range(len(corpus)), key=lambda position: hashlib.sha256(f"{seed} {position}".encode()).digest())
    count = round(len(corpus) * _HELD_OUT_SHARE)
    first = set(order[:count])
    stored = set(ids)
    held = {position for position, case in enumerate(corpus) if str(case.id) in stored} if stored else set()
    held = held or _with_their_duplicates(order, corpus.summary.fact_digests, count)
    if not held:
        log.warning("No data.valid, and too many facts are duplicates to hold out a validation set: training on all.")
        return corpus, None
    share = len(held) / len(corpus)
    log.info(f"No data.valid: {len(held):,} of {len(corpus):,} cases ({share:.0%}) are held out for validation.")
    key = (seed,) if held == first else (seed, "twins together")  # Stored runs' fingerprints hold these words.
    train, valid = corpus.part(("train", *key), set(order) - held), corpus.part(("valid", *key), held)
    train.summary.findings[Problem.LEFT_OUT] = corpus.summary.found(Problem.LEFT_OUT)  # They are in neither part.
    return train, valid


def _with_their_duplicates(order: Sequence[int], digests: Sequence[str], count: int) -> set[int]:
    """Up to `count` positions from the front of `order`. Cases with the same fact are taken together or not at all."""
    groups = collections.defaultdict(list)
    for position in order:
        groups[digests[position]].append(position)
    held: set[int] = set()
    for group in groups.values():
        if len(held) + len(group) <= count:
            held.update(group)
    return held
