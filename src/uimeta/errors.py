"""The base of every error whose message is written for users."""

from traceback import walk_tb


class UimetaError(Exception):
    """Says what failed, where, and what to do next. The CLI and the server show it without a traceback."""


def describe_fault(error: BaseException) -> str:
    """Names a fault of ours by its kind and place. Its own message could quote a secret from a log."""
    places = [(frame.f_globals.get("__name__", ""), line) for frame, line in walk_tb(error.__traceback__)]
    own = [f" in {module}, line {line}" for module, line in places if module.startswith("uimeta.")]
    return f"unexpected {type(error).__name__}{''.join(own[-1:])}; please report this"


def describe_error(error: BaseException) -> str:
    """The words for any error that users are told of: its message if that was written for them."""
    return str(error) if isinstance(error, UimetaError) else describe_fault(error)
