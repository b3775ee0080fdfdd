"""Stops code at one of its writes to local disk, as if its process had been killed or overtaken there."""

import itertools
from contextlib import contextmanager

import pytest

from uimeta.storage.local import LocalStore


class Killed(SystemExit):
    """No handler of errors catches this, and it ends a thread quietly."""


@contextmanager
def killed_after(writes, root):
    """Let that many writes under `root` through, and refuse all later ones. Yield the list of refused paths."""
    made, refused = [], []

    def guarded(method):
        def write(store, path, *arguments):
            if store.url.startswith(str(root)):
                if len(made) >= writes:
                    refused.append(path)
                    raise Killed(137)
                made.append(path)
            return method(store, path, *arguments)

        return write

    with pytest.MonkeyPatch.context() as patch:
        for name in ("create", "delete", "remove_directory"):
            patch.setattr(LocalStore, name, guarded(getattr(LocalStore, name)))
        yield refused


@contextmanager
def overtaken_after(writes, other):
    """Call `other` once, after that many writes and before the next. Yield a list that then has its result."""
    numbers, results = itertools.count(), []

    def interrupted(method):
        def write(store, *arguments):
            if next(numbers) == writes:
                results.append(other())
            return method(store, *arguments)

        return write

    with pytest.MonkeyPatch.context() as patch:
        for name in ("create", "delete"):
            patch.setattr(LocalStore, name, interrupted(getattr(LocalStore, name)))
        yield results
