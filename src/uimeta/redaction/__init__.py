"""Keeps secrets out of snapshots, replies and downloads."""

from uimeta.redaction.logs import LogRedactor
from uimeta.redaction.redactor import Redactor
from uimeta.redaction.rules import ApplicationRules, BadPatternError
from uimeta.redaction.secrets import MASK, may_hold_secret

# Raise it whenever the built-in rules mask more, so that what is already stored is redacted again.
RULES_VERSION = 5

__all__ = ["MASK", "RULES_VERSION", "ApplicationRules", "BadPatternError", "LogRedactor", "Redactor", "may_hold_secret"]
