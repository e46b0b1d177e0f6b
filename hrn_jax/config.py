"""Every setting, explained once. The defaults are the paper's. The chain's settings are in `chain/tasks.py`."""

import dataclasses
import typing
from collections.abc import Collection, Iterator
from typing import Any, Literal

from hrn_jax.chain.tasks import Chain, check_tasks
from hrn_jax.console import log
from hrn_jax.errors import UserError


@dataclasses.dataclass(slots=True)
class Data:
    """Where the cases come from."""

    dataset: Literal["multiljp", "synthetic"] | None = None
    """A built-in data set. Giving `train` replaces it."""
    train: str | None = None
    """Your training file, or several as `a.jsonl,b.xlsx`. A later file's copy of a case replaces an earlier one's."""
    valid: str | None = None
    """Your validation file. Without one, 5% of a corpus of 100 cases or more is held out."""
    test: str | None = None
    """Your test file."""
    multiljp: str | None = None
    """A local zip or folder of MultiLJP, in place of the download."""
    columns: str | None = None
    """Headers of a CSV or XLSX file that are not the usual ones, as `fact=HEADER,defendant=HEADER`."""
    split_seed: int = 0
    """Picks the held-out cases and the folds. It is apart from `seed`, so that seeds can be compared."""
    folds: int | None = None
    """To cross-validate: cut the training cases into this many folds, and test on one of them."""
    fold: int = 0
    """The fold that is the test split, from 0."""
    synthetic_cases: int = 4000
    """How many synthetic training cases to generate. Validation and test get a tenth as many each."""
    statutes: str | None = None
    """For `ladan` and `neurjudge`: a local copy of the Criminal Law (`xf.txt`), in place of the download."""
    charge_definitions: str | None = None
    """For `neurjudge`: a local copy of `charge_details.json`, in place of the download."""


@dataclasses.dataclass(slots=True)
class Scratch:
    """The sizes of an HRN from nothing, and of the new decoder on a BERT."""

    pieces: int = 1000
    """The size of the tokenizer, which grows to hold every character and label. A small corpus does best with few."""
    width: int = 256
    """The size of each token's vector."""
    hidden: int = 32
    """The size of the feed-forward blocks."""
    heads: int = 2
    """Attention heads, which divide the width between them."""
    encoder_layers: int = 1
    """The depth of the encoder."""
    decoder_layers: int = 1
    """The depth of the decoder."""


@dataclasses.dataclass(slots=True)
class Lora:
    """What is trained of a language model."""

    rank: int = 8
    """Of the adapters on every projection of a language model. `train.dropout` acts on their inputs."""
    alpha: float = 32.0
    """An adapter's output is scaled by alpha / rank."""


@dataclasses.dataclass(slots=True)
class Classifier:
    """The neural baselines' own settings."""

    max_tokens: int = 2304
    """The most words or pieces that a neural baseline reads of a fact."""
    embedding_size: int = 200
    """The width of a word model's embedding."""
    hidden_size: int = 256
    """The width of a word model's states: all its convolutions, or both directions of a GRU, together."""
    min_word_count: int = 25
    """A word model gives its own embedding to each word that the training facts have this often."""
    word_vectors: str | None = None
    """A word2vec text file to start a word model's embedding from."""


Family = Literal["hrn", "quick", "linear", "topjudge", "mpbfn", "ladan", "neurjudge", "mamd", "bert", "lawformer"]


@dataclasses.dataclass(slots=True)
class ModelSettings:
    """What is trained."""

    family: Family = "hrn"
    """HRN, `quick` or one of the baselines. Each has a shipped config, which also sets what suits it."""
    pretrained: str | None = "google/mt5-small"
    """A hub name, a Hugging Face folder, or a model trained here. `scratch` gives the sizes of what it lacks."""
    encoder_layers: int | None = None
    """Keep only this many of a pretrained BERT's first layers."""
    head: Literal["answers", "full"] = "answers"
    """Take the softmax over the pieces that answers can contain, or over the whole vocabulary."""
    prior: Literal["quick", "linear"] = "quick"
    """With a `chain.ngram_weight`: the model that HRN is ensembled with. It is fitted beside the first steps."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of matrix products. Auto is bfloat16 where the device has it, except that a CPU validates in float32."""
    scratch: Scratch = dataclasses.field(default_factory=Scratch)
    lora: Lora = dataclasses.field(default_factory=Lora)
    classifier: Classifier = dataclasses.field(default_factory=Classifier)


@dataclasses.dataclass(slots=True)
class Train:
    """How it is trained."""

    batch_size: int = 128
    """Questions per update, over all devices."""
    epochs: int = 20
    """Passes over every question."""
    max_steps: int | None = None
    """Train for this many updates, in place of `epochs`."""
    learning_rate: float = 1e-3
    """The peak, reached after the warm-up and then lowered linearly."""
    embedding_learning_rate: float | None = None
    """The peak for the look-up tables (embedding, output head and relative biases), if it differs."""
    encoder_learning_rate: float | None = None
    """The peak for a pretrained BERT encoder, if it differs."""
    warmup_share: float = 0.01
    """The share of the steps over which the learning rate rises."""
    weight_decay: float = 1e-4
    """AdamW's. Norm weights are not decayed."""
    clip_norm: float = 1.0
    """The gradient is scaled down to at most this norm."""
    dropout: float = 0.1
    """Shared along the sequence, as in the original T5."""
    token_dropout: float = 0.0
    """The share of a fact's tokens that is hidden in training. Defendants' mentions never are."""
    micro_batch_tokens: int | None = None
    """Fact tokens that one device encodes at a time. By default, chosen from its memory. The gradient is the same."""
    validate_every: int = 1
    """Epochs between validations. The last step is always validated."""
    patience: int | None = None
    """Stop after this many validations with no gain."""
    log_every: int = 10
    """Steps between lines of metrics.jsonl."""
    save_every: int = 1000
    """Steps between checkpoints."""
    save_minutes: float = 10.0
    """Minutes between checkpoints, if that comes sooner."""


@dataclasses.dataclass(slots=True)
class Config:
    """All the settings of a run."""

    seed: int = 0
    """For new weights, the order of the data and dropout."""
    data: Data = dataclasses.field(default_factory=Data)
    model: ModelSettings = dataclasses.field(default_factory=ModelSettings)
    chain: Chain = dataclasses.field(default_factory=Chain)
    train: Train = dataclasses.field(default_factory=Train)


# These do not change what a run learns. Data counts by its content, not by its path.
HARMLESS = {
    *(
        f"data.{name}"
        for name in ("dataset", "train", "valid", "test", "multiljp", "columns", "statutes", "charge_definitions")
    ),
    *(f"train.{name}" for name in ("micro_batch_tokens", "log_every", "save_every", "save_minutes")),
}
_FITTED_FAMILIES, PRETRAINED_FAMILIES = ("quick", "linear"), ("hrn", "bert", "lawformer")
# One set of these goes to every model of a comparison, so a model that has no use for one only says so.
_SHARED_BY_AN_EXPERIMENT = ("train.", "model.precision", "model.classifier.")
_SHARES = {"train.warmup_share", "train.dropout", "train.token_dropout", "chain.ngram_weight"}
_MAY_BE_ZERO = {"seed", "data.split_seed", "data.fold", "train.weight_decay", *_SHARES}


class Setting(typing.NamedTuple):
    """One field of a config, by its key."""

    key: str  # Dotted, such as "train.batch_size".
    section: Any  # The dataclass that holds it.
    field: dataclasses.Field

    @property
    def value(self) -> Any:
        return getattr(self.section, self.field.name)

    @property
    def alternatives(self) -> tuple[Any, ...]:
        """The types and literal values that its annotation allows."""
        options = typing.get_args(self.field.type) or (self.field.type,)
        return tuple(one for option in options for one in typing.get_args(option) or (option,))


def settings_of(section: Any, prefix: str = "") -> Iterator[Setting]:
    """Every setting that is a number or a word."""
    for field in dataclasses.fields(section):
        if dataclasses.is_dataclass(field.type):
            yield from settings_of(getattr(section, field.name), f"{prefix}{field.name}.")
        elif field.name != "tasks":
            yield Setting(prefix + field.name, section, field)


def check_config(config: Config) -> None:
    for setting in settings_of(config):
        if problem := _problem_with(setting):
            raise UserError(f"{setting.key} must be {problem}, not {setting.value!r}.")
    check_tasks(config.chain.tasks)
    if config.chain.paragraph_tokens % 16:
        raise UserError("chain.paragraph_tokens must be a multiple of 16.")
    if config.model.scratch.width % config.model.scratch.heads:
        raise UserError("model.scratch.width must be a multiple of model.scratch.heads.")
    _check_data(config.data)


def check_settings_take_effect(config: Config, chosen: Collection[str]) -> None:
    """Refuses a setting that the user has chosen and this model would ignore. `chosen` holds their dotted keys."""
    values = {setting.key: setting.value for setting in settings_of(config)}
    for key in sorted(chosen):
        if (key in values and values[key] is None) or not (reason := _why_unused(key, config)):
            continue
        if key.startswith(_SHARED_BY_AN_EXPERIMENT):
            log.warning(f"{key} has no effect: {reason}.")
        else:
            raise UserError(f"{key} would have no effect: {reason}. Leave it out.")


def _why_unused(key: str, config: Config) -> str | None:
    family, chain = config.model.family, config.chain
    if family != "hrn" and key.startswith(("chain.", "model.scratch.", "model.lora.", "model.head", "model.prior")):
        return f"it is a setting of HRN, and this model is {family}"
    if family not in PRETRAINED_FAMILIES and key in ("model.pretrained", "model.encoder_layers"):
        return f"{family} always starts from nothing"
    if family in _FITTED_FAMILIES and key.startswith(("train.", "model.precision")):
        return f"{family} is fitted in one step, with no optimizer"
    if family in ("hrn", *_FITTED_FAMILIES) and key.startswith("model.classifier."):
        return "it is a setting of the neural baselines"
    if family in ("bert", "lawformer") and key.startswith("model.classifier.") and not key.endswith("max_tokens"):
        return "it is a setting of the word models"
    if family not in PRETRAINED_FAMILIES and key == "train.encoder_learning_rate":
        return f"{family} has no pretrained encoder"
    if key == "chain.ngram_weight" and chain.ngram_weight and chain.decision == "greedy":
        return "greedy decoding takes no prior, so it needs chain.decision=probability"
    if key == "model.prior" and not chain.has_prior:
        return "a prior needs chain.decision=probability and a chain.ngram_weight above 0"
    if key == "chain.mark_defendant" and chain.reading == "once":
        return "it needs chain.reading=per_question"
    return None


def _check_data(data: Data) -> None:
    if data.train and data.multiljp:
        raise UserError("Give data.train or data.multiljp, not both.")
    if not data.train and (data.valid or data.test):
        raise UserError("data.valid and data.test go with data.train. To score a file, use `eval --cases=FILE`.")
    if not (data.train or data.multiljp or data.dataset):
        raise UserError("This config has no data set. Give it your cases with --config.data.train=FILE.")
    if data.folds == 1:
        raise UserError("data.folds must be 2 or more.")
    if data.fold >= (data.folds or 1):
        raise UserError(f"data.fold counts from 0, so {data.fold} needs data.folds of {data.fold + 1} or more.")
    if data.folds and data.test:
        raise UserError("With data.folds, the test split is a fold of the training cases. Leave data.test out.")


def _problem_with(setting: Setting) -> str | None:
    value, alternatives = setting.value, setting.alternatives
    if (
        value not in alternatives
        and type(value) not in alternatives
        and not (type(value) is int and float in alternatives)
    ):
        words = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "none"}
        return " or ".join(words.get(one, one) for one in alternatives)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    if setting.key in _SHARES:
        return None if 0 <= value < 1 else "at least 0 and below 1"
    if setting.key in _MAY_BE_ZERO:
        return None if value >= 0 else "0 or more"
    return None if value > 0 else "above 0"
