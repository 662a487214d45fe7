"""Which tensors are saved, when and how: from our configuration, or from SageMaker's debughookconfig.json."""

from __future__ import annotations

import re
from typing import Any, Iterable, Mapping, NamedTuple

from .native_api import EVAL, MODE_NAMES, PREDICT

# A collection of one of these names holds the tensors of that category. A regular expression adds to the first four, as
# in SageMaker Debugger, and takes the place of the others' own choice.
ALWAYS_BUILT_IN = ("weights", "biases", "gradients", "losses")
BUILT_IN = (
    *ALWAYS_BUILT_IN,
    *("activations", "layers", "inputs", "outputs", "labels", "predictions", "metrics", "sm_metrics"),
    *("optimizer_variables", "default", "all"),
)
OF_SCALARS = ("losses", "metrics", "sm_metrics")
_OF_TRAINING = ("gradients", "optimizer_variables")
_OF_DATA = ("inputs", "labels", "predictions", "metrics")
_DEFAULT = (*ALWAYS_BUILT_IN, "activations", *_OF_DATA)

_OPERATIONS = ("min", "max", "mean", "std", "variance", "sum", "prod", "l1_norm", "l2_norm")
_WHEN = ("save_interval", "start_step", "end_step", "save_steps")
_COLLECTION_KEYS = (*_WHEN, "include_regex", "reductions", "save_raw_tensor", "save_shape", "save_histogram")
_HOOK_KEYS = (*_COLLECTION_KEYS, "collections", "save_all", "include_workers", "export_tensorboard")
_PREFIXES = {mode: name.lower() + "." for mode, name in MODE_NAMES.items()}
_SAGEMAKER_KEYS = ("HookParameters", "CollectionConfigurations", "LocalPath")
SAGEMAKER_INTERVAL = 500
_FAR = 1 << 40


class Cadence(NamedTuple):
    interval: int | None
    start: int = 0
    end: int | None = None
    steps: frozenset[int] = frozenset()
    is_ours: bool = False  # nobody asked for this interval, so it may be stretched

    def has(self, step: int, stretch: int) -> bool:
        if step in self.steps:
            return True
        if self.interval is None or step % (self.interval * stretch if self.is_ours else self.interval):
            return False
        return step >= self.start and (self.end is None or step < self.end)

    def first_chance_after(self, step: int) -> int:
        """No step between that one and this is saved."""
        interval = self.interval or _FAR
        return min([step - step % interval + interval, *(each for each in self.steps if each > step)])


# Closer at first, where a bad start shows. The rules about data want some hundreds of samples, which cost little.
_USUAL = Cadence(100, steps=frozenset((0, 5, 10, 20, 50)), is_ours=True)
_OFTEN = Cadence(10, steps=frozenset(range(20)), is_ours=True)


class Storage(NamedTuple):
    """What goes into the trial. Statistics and histograms go to the log whatever this says."""

    is_raw: bool = False
    reductions: tuple[str, ...] = ()
    has_shape: bool = False


class Collection:
    def __init__(
        self, name: str, patterns: Iterable[str], cadences: Mapping[int, Cadence], storage: Storage, has_histogram: bool
    ) -> None:
        self.name = name
        self.patterns = [_compile(pattern) for pattern in patterns]
        self.cadences = cadences
        self.storage = Storage(is_raw=any(storage)) if name in OF_SCALARS else storage
        self.has_histogram = has_histogram
        self.names: set[str] = set()  # members by name

    def holds(self, name: str, categories: tuple[str, ...]) -> bool:
        if name in self.names or not any(each.interval or each.steps for each in self.cadences.values()):
            return name in self.names
        if self.name == "all" or any(pattern.search(name) for pattern in self.patterns):
            return True
        return self.name in categories and (not self.patterns or self.name in ALWAYS_BUILT_IN)

    def is_due(self, mode: int, first: int, count: int, stretch: int) -> bool:
        cadence = self.cadences[mode]
        is_due = cadence.has(first, stretch) or (
            count > 1 and any(cadence.has(first + i, stretch) for i in range(count))
        )
        return is_due and not (mode in (EVAL, PREDICT) and self.name in _OF_TRAINING)


class Settings(NamedTuple):
    collections: list[Collection]
    has_all_workers: bool
    has_board: bool


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, TypeError) as error:
        raise ValueError(f"include_regex has {pattern!r}, which is no regular expression: {error}") from None


def as_list(value: object) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


def whole_number(key: str, value: object, least: int = 0) -> int:
    if not re.fullmatch(r"\s*\d{1,18}\s*", str(value)) or int(str(value)) < least:
        raise ValueError(f"{key} takes whole numbers from {least} up, not {value!r}")
    return int(str(value))


def flag(parameters: Mapping[str, Any], key: str, default: bool) -> bool:
    text = str(parameters.get(key, default)).lower()
    if text not in ("true", "false"):
        raise ValueError(f"{key} takes true or false, not {parameters[key]!r}")
    return text == "true"


def has_all_workers(choice: object) -> bool:
    if choice not in ("one", "all"):
        raise ValueError(f"include_workers takes one or all, not {choice!r}")
    return choice == "all"


def make_cadence(given: Mapping[str, Any], default: Cadence) -> Cadence:
    """From the keys of one mode. Steps that are listed take the place of an interval that is not given."""
    interval, start, end, listed = (given.get(key) for key in _WHEN)
    steps = frozenset(whole_number("save_steps", step) for step in as_list(listed))
    start = 0 if start is None else whole_number("start_step", start)
    end = None if end is None else whole_number("end_step", end)
    if interval is not None:
        return Cadence(whole_number("save_interval", interval, 1), start, end, steps)
    if steps:
        return Cadence(None, start, end, steps)
    early = frozenset(step for step in default.steps if step >= start and (end is None or step < end))
    return default._replace(start=start, end=end, steps=early)


def keys_of_mode(mode: int, *levels: Mapping[str, Any]) -> dict[str, Any]:
    """Later levels win, and within a level a key with the mode's prefix does."""
    found: dict[str, Any] = {}
    for level in levels:
        for prefix in ("", _PREFIXES[mode]):
            found.update({key: level[prefix + key] for key in _WHEN if prefix + key in level})
    return found


def make_storage(parameters: Mapping[str, Any], inherited: Storage) -> Storage:
    reductions = tuple(as_list(parameters.get("reductions", inherited.reductions)))
    for name in reductions:
        if re.sub("^abs_", "", str(name)) not in _OPERATIONS:
            known = ", ".join(_OPERATIONS)
            raise ValueError(f"reductions takes {known}, each with an optional abs_ as in abs_max; not {name!r}")
    is_replaced = bool(as_list(parameters.get("reductions")))
    is_raw = flag(parameters, "save_raw_tensor", inherited.is_raw and not is_replaced)
    return Storage(is_raw, reductions, flag(parameters, "save_shape", inherited.has_shape))


def _object(value: object, what: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ValueError(f"{what} should be a JSON object or a dict, not {value!r}")
    return {key: item for key, item in (value or {}).items() if item is not None}


def sagemaker_parameters(config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The hook's, and each collection's."""
    collections = {}
    for entry in as_list(config.get("CollectionConfigurations")):
        name = _object(entry, "each of CollectionConfigurations").get("CollectionName")
        if not isinstance(name, str):
            raise ValueError("each of CollectionConfigurations needs a CollectionName")
        collections[name] = _object(entry.get("CollectionParameters"), "CollectionParameters")
    return _object(config.get("HookParameters"), "HookParameters"), collections


def _check_keys(parameters: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for key in parameters:
        if key not in known and not any(key == prefix + when for prefix in _PREFIXES.values() for when in _WHEN):
            raise ValueError(f"{key!r} is not a setting. The settings are: {', '.join(known)}")


def _own_parameters(config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    hook = _object(config, "tensors")
    _check_keys(hook, _HOOK_KEYS)
    listed = hook.get("collections", _DEFAULT)
    if not isinstance(listed, dict):
        listed = dict.fromkeys(map(str, as_list(listed)))
    collections = {name: _object(parameters, f"the collection {name!r}") for name, parameters in listed.items()}
    for name, parameters in collections.items():
        _check_keys(parameters, _COLLECTION_KEYS)
        if name not in BUILT_IN and "include_regex" not in parameters:
            raise ValueError(
                f"the collection {name!r} needs an include_regex that matches its tensors' names. "
                f"Only the built-in collections need none: {', '.join(BUILT_IN)}"
            )
    return hook, collections


def parse_settings(config: Mapping[str, Any]) -> Settings:
    """Raises ValueError, which says what is wrong."""
    is_sagemakers = any(key in config for key in _SAGEMAKER_KEYS)
    hook, listed = sagemaker_parameters(config) if is_sagemakers else _own_parameters(config)
    listed.setdefault("losses", {})
    if "include_regex" in hook:
        patterns = as_list(listed.setdefault("default", {}).get("include_regex"))
        listed["default"]["include_regex"] = patterns + as_list(hook["include_regex"])
    if flag(hook, "save_all", False):
        listed = {**{name: {} for name in (*ALWAYS_BUILT_IN, "all")}, **listed}
    storage, has_histogram = make_storage(hook, Storage(is_raw=is_sagemakers)), flag(hook, "save_histogram", True)
    collections = []
    for name, own in listed.items():
        patterns = as_list(own.get("include_regex"))
        usual = Cadence(SAGEMAKER_INTERVAL) if is_sagemakers else _OFTEN if name in _OF_DATA else _USUAL
        cadences = {mode: make_cadence(keys_of_mode(mode, hook, own), usual) for mode in MODE_NAMES}
        collections.append(
            Collection(name, patterns, cadences, make_storage(own, storage), flag(own, "save_histogram", has_histogram))
        )
    workers = hook.get("include_workers", "one" if is_sagemakers else "all")
    return Settings(collections, has_all_workers(workers), flag(hook, "export_tensorboard", True))
