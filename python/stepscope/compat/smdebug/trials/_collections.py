"""A trial's collections, from its collections file and from a recorded run's log."""

from __future__ import annotations

import json
from typing import Any

from ....agent.tensors.settings import Storage, make_storage
from ..core._store import Store, warn
from ..core.collection import Collection
from ..core.modes import ModeKeys
from ..core.reduction_config import ReductionConfig
from ..core.save_config import SaveConfig, SaveConfigMode

_WRONG_FORM = (ValueError, TypeError, KeyError, AttributeError, RecursionError)


def _described(name: str, about: dict[str, Any]) -> Collection:
    collection = Collection(name, about.get("include_regex"), about.get("tensor_names"))
    collection.save_histogram = about.get("save_histogram", True)
    if about.get("reduction_config"):
        collection.reduction_config = ReductionConfig._of(make_storage(about["reduction_config"], Storage()))
    if about.get("save_config"):
        by_mode = about["save_config"].items()
        collection.save_config = SaveConfig({ModeKeys[mode]: keys and SaveConfigMode(**keys) for mode, keys in by_mode})
    return collection


def read_collections(store: Store) -> dict[str, Collection]:
    collections, text = {}, store.collections_json()
    try:
        for name, about in (json.loads(text)["collections"] if text else {}).items():
            collections[name] = _described(name, about)
    except _WRONG_FORM as error:
        warn(f"{store.path} has a collections file that is damaged ({error}); some collections are left out")
    for name, tensor in store.logged_collections():
        collections.setdefault(name, Collection(name)).add_tensor_name(tensor)
    return collections
