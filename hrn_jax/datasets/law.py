"""The Criminal Law and the definitions of charges, from local files or pinned downloads."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from hrn_jax.datasets.download import DownloadError, download_once
from hrn_jax.errors import UserError
from hrn_jax.files import Path, cache_dir, resolve_path
from hrn_jax.formats.inputs import encoding_of, open_input

T = TypeVar("T")

_HEADING = re.compile("【(.*?)】")
_ORDINALS = "一二三四五六七八九十"


class PinnedFile(NamedTuple):
    """A public file, and the setting that names a local copy of it."""

    setting: str
    url: str
    blob_id: str

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


STATUTES = PinnedFile(
    "data.statutes",
    "https://github.com/thunlp/TopJudge/raw/c9186b132e79830fd4e855777b06a601d76bf0a2/net/result/xf.txt",
    "7bc31e627f440894e75b8a9c190184ea33686331",
)
DEFINITIONS = PinnedFile(
    "data.charge_definitions",
    "https://github.com/yuelinan/NeurJudge/raw/916c823977fc1bd0b559abe306fe189cb66a19cc"
    "/neurjudge/data/charge_details.json",
    "b304f6c485c7df18550b9a7e12795301d26e50a0",
)


def read_statutes(local: str | None, source: PinnedFile = STATUTES) -> dict[str, str]:
    """Each article's text, by its label, such as "264" or "133之一"."""

    def parse(entries: Any) -> dict[str, str]:
        statutes = {}
        for key, entry in entries.items():
            number, addition = json.loads(key)
            label = f"{number}之{_ORDINALS[addition - 1]}" if addition else str(number)
            statutes[label] = "".join(paragraph["content"] for paragraph in entry["tk"])
        return statutes

    return _read(local, source, parse, '{"[264, 0]": {"tk": [{"content": "…"}]}}')


def read_definitions(local: str | None, source: PinnedFile = DEFINITIONS) -> dict[str, str]:
    """Each charge's definition, by its name without 罪. The file's spaces between words are dropped."""

    def parse(entries: Any) -> dict[str, str]:
        return {name.removesuffix("罪"): entry["定义"].replace(" ", "") for name, entry in entries.items()}

    return _read(local, source, parse, '{"盗窃": {"定义": "…"}}')


def statutes_by_charge(statutes: Mapping[str, str]) -> dict[str, str]:
    """The text of the article whose heading names each charge, by the charge's name without 罪."""
    headings = ((heading[1], text) for text in statutes.values() if (heading := _HEADING.match(text)))
    return {name.strip().removesuffix("罪"): text for heading, text in headings for name in re.split("[;；]", heading)}


def text_of_charge(charge: str, texts: Mapping[str, str]) -> str | None:
    """Courts name only the acts that apply: 贩卖毒品罪 is found under 走私、贩卖、运输、制造毒品."""
    name = charge.removesuffix("罪")
    selection = re.compile(".*".join(map(re.escape, name.replace("、", ""))))
    fitting = [full for full in texts if full == name or ("、" in full and selection.search(full))]
    return texts[min(fitting, key=len)] if fitting else None


def _read(local: str | None, source: PinnedFile, parse: Callable[[Any], T], example: str) -> T:
    path = resolve_path(local) if local else _download(source)
    with open_input(path) as file:
        data = file.read()
    text = data.decode(encoding_of(data, path)).removeprefix("\ufeff")
    try:
        entries = json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(f"{source.setting}: {path} is not JSON: {error}.") from None
    try:
        return parse(entries)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UserError(
            f"{source.setting}: {path} is not laid out as {source.file_name} is: one JSON object like {example}."
        ) from None


def _download(source: PinnedFile) -> Path:
    try:
        return download_once(source.url, source.blob_id, cache_dir() / "downloads" / f"law-{source.blob_id}.json")
    except DownloadError as error:
        raise UserError(
            f"{source.file_name} could not be downloaded: {error}. Fetch {source.url} some other way, "
            f"then pass it as --config.{source.setting}=PATH."
        ) from None
