"""The training, validation and test cases of a run."""

import hashlib
import re
from typing import NamedTuple

from hrn_jax.cases.case import OUTCOME_KINDS
from hrn_jax.console import log
from hrn_jax.datasets.corpus import Corpus, corpus_from_file
from hrn_jax.datasets.multiljp import OFFICIAL, Archive, multiljp_corpora
from hrn_jax.datasets.summary import describe, problems
from hrn_jax.errors import UserError
from hrn_jax.files import Path, PathLike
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
    train: Corpus
    valid: Corpus | None
    test: Corpus | None
    is_multiljp: bool


def splits_from_files(
    train: PathLike, valid: PathLike | None = None, test: PathLike | None = None, *, split_seed: int = 0
) -> Splits:
    _point_to_multiljp_key(Path(train))
    for path in filter(None, (train, valid, test)):
        next(read_entries(path))  # A wrong path or schema shows at once, before any file is prepared.
    test_corpus = _labelled_corpus(test, "data.test") if test else None
    valid_corpus = _labelled_corpus(valid, "data.valid") if valid else None
    train_corpus = _labelled_corpus(train, "data.train")
    if valid_corpus is None:
        train_corpus, valid_corpus = _hold_out(train_corpus, split_seed)
    return Splits(train_corpus, valid_corpus, test_corpus, is_multiljp=False)


def multiljp_splits(local: str | None, archive: Archive = OFFICIAL) -> Splits:
    train, valid, test = corpora = multiljp_corpora(local, archive)
    summaries = [corpus.summary for corpus in corpora]
    log.info(f"MultiLJP: {len(train):,} / {len(valid):,} / {len(test):,} cases (paper: {_PAPER_CASES})")
    log.info(f"  {sum(summary.defendants for summary in summaries):,} defendants (paper: {_PAPER_DEFENDANTS})")
    for kind, published in _PAPER_MEANS.items():
        labels = sum(summary.labels.get(kind, 0) for summary in summaries)
        labelled = sum(summary.labelled.get(kind, 0) for summary in summaries)
        log.info(f"  {labels / max(labelled, 1):.2f} {kind} per defendant (paper: {published})")
    return Splits(train, valid, test, is_multiljp=True)


def log_summary(splits: Splits) -> None:
    """The short form of `check`."""
    for split, corpus in (("train", splits.train), ("valid", splits.valid), ("test", splits.test)):
        if corpus is not None:
            log.info(f"{split}: {describe(corpus.summary)}")
            _log_problems(split, corpus)
            _log_unseen_labels(split, corpus, splits.train)


def _log_problems(split: str, corpus: Corpus) -> None:
    for title, findings in problems(corpus.summary).items():
        if findings:
            shown = [f"{corpus.source}, line {line}: {detail}" for line, detail in findings[:_FINDINGS_SHOWN]]
            more = [f"and {len(findings) - len(shown):,} more"] if len(findings) > len(shown) else []
            log.warning("\n  ".join([f"{split}: {title}: {len(findings):,}", *shown, *more]))


def _log_unseen_labels(split: str, corpus: Corpus, train: Corpus) -> None:
    for kind in ("circumstances", "articles", "charges"):
        known = getattr(train.labels, kind)
        if known and (unseen := [label for label in getattr(corpus.labels, kind) if label not in known]):
            log.warning(f"{split}: {kind} that no training case has: {' '.join(unseen)}")


def _point_to_multiljp_key(train: Path) -> None:
    if train.suffix == ".zip" or train.is_dir():
        raise UserError(f"data.train takes one file of cases, and {train} is a zip or a folder. {_USE_MULTILJP_KEY}.")
    if _OFFICIAL_FILE.fullmatch(train.name):
        log.warning(
            f"{train} looks like an official MultiLJP file. As data.train it keeps all of its labels, so scores "
            f"will not compare with the paper's, and one odd record stops it. {_USE_MULTILJP_KEY}."
        )


def _labelled_corpus(path: PathLike, key: str) -> Corpus:
    corpus = corpus_from_file(path)
    if not set(corpus.labels.kinds) & set(OUTCOME_KINDS):
        raise UserError(
            f"{key}: {path} has no labels: no defendant has articles, charges or a readable term. "
            "Give a labelled file; unlabelled cases are for python -m hrn_jax.predict."
        )
    return corpus


def _hold_out(corpus: Corpus, seed: int) -> tuple[Corpus, Corpus | None]:
    if len(corpus) < _FEWEST_CASES_TO_HOLD_OUT:
        log.info(f"No data.valid, and under {_FEWEST_CASES_TO_HOLD_OUT} cases: training on all, without validation.")
        return corpus, None
    # Ordered by a hash, so that no library's random numbers can move the split.
    order = sorted(range(len(corpus)), key=lambda position: hashlib.sha256(f"{seed} {position}".encode()).digest())
    count = round(len(corpus) * _HELD_OUT_SHARE)
    log.info(f"No data.valid: {count:,} of {len(corpus):,} cases ({_HELD_OUT_SHARE:.0%}) are held out for validation.")
    return corpus.part(("train", seed), set(order[count:])), corpus.part(("valid", seed), set(order[:count]))
