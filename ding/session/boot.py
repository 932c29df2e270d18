"""A session host's entry point. There is one process per session, so it keeps its memory small."""

import gc
import importlib
import logging
import sys
import types


class _UnloadedSsl(types.ModuleType):
    """A lazy stand-in for `ssl`. Trio's import would map OpenSSL, which a host never uses."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get("ssl") is self:
            del sys.modules["ssl"]
        return getattr(importlib.import_module("ssl"), name)


def main() -> None:
    sys.modules.setdefault("ssl", _UnloadedSsl("ssl"))
    sys.modules.setdefault("_hashlib", None)  # type: ignore[arg-type]  # hashlib has its own
    # Imported first, so that later imports reuse the memory in which it parsed its C declarations.
    import pyghostty  # noqa: F401

    gc.collect()
    import trio

    from ding.session.host import serve

    logging.basicConfig(format="%(asctime)s %(message)s")
    trio.run(serve)


if __name__ == "__main__":
    main()
