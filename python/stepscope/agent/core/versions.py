"""The versions of Python and of the frameworks that this process has loaded, and which of them drives the loop."""

from __future__ import annotations

import sys

from . import native

_PACKAGES = (
    "torch torchvision triton lightning pytorch_lightning transformers accelerate datasets deepspeed horovod "
    "tensorflow keras jax jaxlib flax optax numpy"
)


def _attribute(module: str, name: str) -> object:
    # Not getattr, which a lazy module would answer by importing.
    return getattr(sys.modules.get(module), "__dict__", {}).get(name)


def note_versions(library: native.Native) -> None:
    versions = {name: _attribute(name, "__version__") for name in _PACKAGES.split()}
    versions["python"] = sys.version.split()[0]
    versions["torch_cuda"] = _attribute("torch.version", "cuda")
    versions["torch_hip"] = _attribute("torch.version", "hip")
    for name, version in versions.items():
        if isinstance(version, str):
            library.write(native.NOTE, [], f"version\0{name}\0{version}")


def note_trainer(library: native.Native, name: str) -> None:
    library.write(native.NOTE, [], f"job\0trainer\0{name}")
