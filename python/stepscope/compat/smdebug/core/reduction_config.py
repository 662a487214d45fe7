"""What is saved of a tensor in its place, or beside it."""

from __future__ import annotations

from typing import Iterable

from ....agent.tensors.settings import Storage, make_storage


class ReductionConfig:
    """Reductions are min, max, mean, std, variance, sum and prod; norms are l1 and l2. Each is over all elements."""

    def __init__(
        self,
        reductions: Iterable[str] | None = None,
        abs_reductions: Iterable[str] | None = None,
        norms: Iterable[str] | None = None,
        abs_norms: Iterable[str] | None = None,
        save_raw_tensor: bool = False,
        save_shape: bool = False,
    ) -> None:
        self.reductions, self.abs_reductions = list(reductions or ()), list(abs_reductions or ())
        self.norms, self.abs_norms = list(norms or ()), list(abs_norms or ())
        self.save_raw_tensor, self.save_shape = save_raw_tensor, save_shape
        self._storage()

    def _storage(self) -> Storage:
        names = [*self.reductions, *(f"{name}_norm" for name in self.norms)]
        names += [*(f"abs_{name}" for name in self.abs_reductions), *(f"abs_{name}_norm" for name in self.abs_norms)]
        given = {"reductions": names, "save_raw_tensor": self.save_raw_tensor, "save_shape": self.save_shape}
        return make_storage(given, Storage())

    @classmethod
    def _of(cls, storage: Storage) -> ReductionConfig:
        config = cls(save_raw_tensor=storage.is_raw, save_shape=storage.has_shape)
        for name in storage.reductions:
            plain, absolute = (
                (config.norms, config.abs_norms) if "norm" in name else (config.reductions, config.abs_reductions)
            )
            (absolute if name.startswith("abs_") else plain).append(name.replace("abs_", "").replace("_norm", ""))
        return config

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReductionConfig) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"ReductionConfig({', '.join(f'{key}={value}' for key, value in vars(self).items())})"
