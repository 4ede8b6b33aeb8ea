"""Enables Headroom when a build backend is imported, and at no other time.

A build requirement runs no code of its own, and we cannot install a `ninja` script, since that file
belongs to the `ninja` package. So the wheel has a .pth file, which imports this module as Python
starts. Every program in the environment pays for that, so it imports nothing that is not loaded.
"""

import sys

_BACKENDS = frozenset({"mesonpy", "scikit_build_core", "setuptools.build_meta"})


class _BackendWatcher:
    """An import finder that finds nothing."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name not in _BACKENDS:
            return
        from importlib.util import find_spec

        # pip isolates a build only after the outer environment's .pth files have run.
        if find_spec("ninja_headroom"):
            from ninja_headroom._backends import enable_for

            enable_for(name)


sys.meta_path.insert(0, _BackendWatcher())
