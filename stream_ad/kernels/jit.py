"""The one way in which this project compiles a function, and where the result is cached."""

import hashlib
import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import platformdirs
from llvmlite.binding import Linkage
from numba.core.compiler import Compiler

# Enough to vectorise sums, while NaN and infinity keep their meaning.
_VECTOR_MATH = {"reassoc", "contract", "nsz", "arcp"}

_config: Any = numba.config  # which gets its attributes at import

Record = Any
"""One element of a structured array, whose fields compiled code reads and writes as attributes."""


@cache
def cache_root() -> str | None:
    """Where compiled code is kept. None if nothing can be written there, as in a container with no home."""
    root = _config.CACHE_DIR or platformdirs.user_cache_dir("stream-ad")
    with suppress(OSError):
        Path(root).mkdir(parents=True, exist_ok=True)
    return root if os.access(root, os.W_OK) else None


@cache
def _cache_folder(package: Path) -> str | None:
    """A folder named after every source that a function in `package` may call.

    numba checks only a function's own file, so it would go on using a stale copy of a callee.
    """
    digest = hashlib.sha256()
    for source in sorted({*package.glob("*.py"), *Path(__file__).parent.glob("*.py")}):
        digest.update(source.read_bytes())
    root = cache_root()
    return root and str(Path(root, digest.hexdigest()[:16]))


class _SelfContained(Compiler):
    """Makes a kernel call its own copy of each callee, so that results never depend on load order.

    numba links callees in as weak symbols and optimises them again, which reorders vectorised sums.
    The first copy loaded then serves everyone: a different one after compiling than from the cache.
    """

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library = self.state.library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library.enable_object_caching()
        optimise = library._optimize_final_module

        def optimise_privately() -> None:
            for callee in library._final_module.functions:
                if callee.linkage == Linkage.linkonce_odr:
                    # Once private, its signature may change, so nothing else must find it by name.
                    callee.linkage, callee.name = Linkage.internal, f"{callee.name}.private"
            optimise()

        library._optimize_final_module = optimise_privately
        return super().compile_extra(function)


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    chosen, _config.CACHE_DIR = _config.CACHE_DIR, folder
    try:
        shared: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        return numba.njit(function, cache=bool(folder), pipeline_class=_SelfContained, **shared, **options)
    finally:
        _config.CACHE_DIR = chosen


# Without numba's runtime (`_nrt`) a function cannot allocate or return arrays. In return it counts no
# references, which would cost more than the arithmetic of a small function, and compiles faster.
kernel = partial(_compile, fastmath=False, _nrt=False)
vector_kernel = partial(_compile, fastmath=_VECTOR_MATH, _nrt=False)
allocating_kernel = partial(_compile, fastmath=False, _nrt=True)
