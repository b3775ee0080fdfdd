"""Applies the built-in rules, the operator's and one application's."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import TypeVar

import msgspec

from uimeta.redaction import secrets
from uimeta.redaction.names import is_secret_setting
from uimeta.redaction.rules import TEXT_PATTERN_SOURCE, ApplicationRules, BadPatternError, PatternRule, describe_problem
from uimeta.redaction.secrets import MASK, Span, utf8

# What the default of `spark.redaction.regex` matches.
_SPARK_WORDS = (b"secret", b"password", b"token", b"accesskey", b"access.key", b"credential")
# Masking a word such as `postgres` wherever it occurs would spoil plans, and give the password away.
_DISTINCTIVE = re.compile(rb"(?=.*\d)(?=.*[A-Za-z])(?!/|.*://)\S{8,}")
_NAME = re.compile(rb"\w[\w.]*+")
_MAX_KNOWN_SECRETS = 100
_MAX_RECENT = 4096
_MAX_RECENT_LENGTH = 4096
_FEW_PROPERTIES = 20
# No telltale holds a null, and no URL a newline.
_BETWEEN_PROPERTIES = "\0\n\0"


Key = TypeVar("Key", bound=Hashable)


class _Recent(dict[Key, str]):
    """A cache of redacted texts. Call sites, operator names and job properties recur thousands of times in a log."""

    def __init__(self, redact: Callable[[Key], str], length_of: Callable[[Key], int]) -> None:
        self._redact, self._length_of = redact, length_of

    def __missing__(self, original: Key) -> str:
        redacted = self._redact(original)
        if self._length_of(original) <= _MAX_RECENT_LENGTH:
            if len(self) >= _MAX_RECENT:
                self.clear()
            self[original] = redacted
        return redacted


class Redactor:
    """Masks secrets in properties and text.

    The operator's `patterns` name further secret keys. `rules` restores an application's rules from a checkpoint.
    """

    def __init__(self, patterns: Sequence[str] = (), rules: ApplicationRules | None = None) -> None:
        self.patterns = tuple(patterns)
        self.rules = rules = rules or ApplicationRules()
        self._property_rules = [PatternRule(pattern, "A --redact pattern") for pattern in patterns]
        for pattern, rule in zip(patterns, self._property_rules, strict=True):
            if rule.problem:
                raise BadPatternError(f"cannot use the redaction pattern {pattern!r}: {rule.problem}; correct it")
        if rules.property_pattern:
            self._property_rules.append(PatternRule(rules.property_pattern, "The application's spark.redaction.regex"))
        self._key_rules = list(self._property_rules)
        if rules.option_pattern:
            self._key_rules.append(
                PatternRule(rules.option_pattern, "The application's spark.sql.redaction.options.regex")
            )
        self._text_rules = [PatternRule(pattern, TEXT_PATTERN_SOURCE) for pattern in rules.text_patterns]
        self.has_patterns = bool(self._key_rules or self._text_rules)
        self._masked_keys = frozenset(rules.masked_keys)
        self._known_secrets: list[bytes] = []
        self._values: _Recent[tuple[str, str]] = _Recent(self._redact_value, lambda pair: len(pair[1]))
        # Masks the secrets in a plan, statement, error or URL, and leaves the rest readable.
        self.text: Callable[[str], str] = _Recent(self._redact_text, len).__getitem__

    def for_application(self, spark_properties: Mapping[str, str | None]) -> "Redactor":
        """Return a redactor that also has the application's rules, and masks the secrets of its properties anywhere."""
        redactor = Redactor(self.patterns, ApplicationRules.from_properties(spark_properties))
        found = {secret for key, value in spark_properties.items() for secret in _secrets_of(key, value or "")}
        distinctive = [secret for secret in found if _DISTINCTIVE.fullmatch(secret)]
        redactor._known_secrets = sorted(distinctive, key=lambda secret: (-len(secret), secret))[:_MAX_KNOWN_SECRETS]
        return redactor

    @property
    def learned(self) -> tuple[ApplicationRules, list[bytes]]:
        """All that it has taken from its application. The result holds secrets, and must not be stored."""
        return self.rules, self._known_secrets

    @property
    def problems(self) -> list[str]:
        """A sentence for each pattern that could not be run so far, and so masked everything that it applies to."""
        rules = (*self._key_rules, *self._text_rules)
        return list(dict.fromkeys(describe_problem(rule.source, rule.problem) for rule in rules if rule.problem))

    @cached_property
    def literals(self) -> list[bytes]:
        """The application's known secrets and the keys that Spark masked, as JSON spells them."""
        keys = [key for key in map(utf8, self._masked_keys) if not secrets.may_hold_secret(key + b"\n")]
        return [msgspec.json.encode(_decode(text))[1:-1] for text in (*self._known_secrets, *keys) if text]

    def value(self, key: str, value: str) -> str:
        """A property's value, masked whole if a rule matches it or its key, as in Spark, and else as text."""
        return self._values[key, value]

    def _redact_value(self, pair: tuple[str, str]) -> str:
        key, value = pair
        if key not in self._masked_keys and self._spares(utf8(f"{key}\n{value}")):
            return value
        name, data = utf8(key), utf8(value)
        lowered = (name + b"\n" + data).lower()
        if (
            key in self._masked_keys
            or any(word in lowered for word in _SPARK_WORDS)
            or is_secret_setting(name, data)
            or any(rule.find(name) or rule.find(data) for rule in self._property_rules)
        ):
            return MASK
        return self.text(value)

    def properties(self, properties: Mapping[str, str]) -> dict[str, str]:
        suspects = self._suspects(properties) if len(properties) > _FEW_PROPERTIES else properties
        return {**properties, **{key: self._values[key, properties[key]] for key in suspects}}

    def texts(self, texts: Mapping[str, str]) -> dict[str, str]:
        """Return a map with each of its keys and values redacted as text."""
        suspects, text = self._suspects(texts), self.text
        return dict((text(key), text(value)) if key in suspects else (key, value) for key, value in texts.items())

    def _suspects(self, properties: Mapping[str, str]) -> Collection[str]:
        """Return the keys of the pairs that may need a mask. There may be thousands, so all are searched at once."""
        texts = list(map("\n".join, properties.items()))
        data = utf8(_BETWEEN_PROPERTIES.join(texts))
        # A position in the data must also be one in the texts.
        if self.may_find_more(data) or not data.isascii():
            return properties
        keys, ends = list(properties), list(accumulate(len(text) + len(_BETWEEN_PROPERTIES) for text in texts))
        found = {keys[bisect_right(ends, position)] for position in secrets.telltale_positions(data)}
        return found | (properties.keys() & self._masked_keys)

    def may_find_more(self, data: bytes) -> bool:
        """Whether it could mask some part of the data in which `may_hold_secret` sees nothing."""
        if self.has_patterns:
            return True
        return bool(self._known_secrets) and any(secret in data for secret in self._known_secrets)

    def may_mask_json(self, data: bytes) -> bool:
        """Whether it could mask any of the strings in some JSON that msgspec wrote."""
        if self.has_patterns or secrets.telltale_positions(data):
            return True
        return any(literal in data for literal in self.literals)

    def _spares(self, data: bytes) -> bool:
        return not (secrets.may_hold_secret(data) or self.may_find_more(data))

    def _redact_text(self, text: str) -> str:
        if self._spares(data := utf8(text)):
            return text
        return text if (masked := self.raw(data)) is data else _decode(masked)

    def raw(self, data: bytes) -> bytes:
        """Redact bytes as text. They need not be valid UTF-8."""
        spans = [*self._find_builtin(data), *self._find_custom(data)]
        return secrets.mask_spans(data, spans) if spans else data

    def identifier(self, text: str) -> str:
        """Redact an id or a name by the built-in rules alone, since patterns may match anything."""
        data = utf8(text)
        return _decode(secrets.mask_spans(data, self._find_builtin(data)))

    def is_secret_field(self, key: str, value: str, *, by_patterns: bool) -> bool:
        """Whether the key of a field in an event marks all its value as a secret."""
        name = utf8(key)
        if is_secret_setting(name, utf8(value)):
            return True
        return by_patterns and (key in self._masked_keys or any(rule.find(name) for rule in self._key_rules))

    def pattern_matches(self, data: bytes) -> bool:
        """Whether a pattern of the operator or the application matches anywhere in the data."""
        return any(next(_find_outside_masks(rule, data), None) for rule in (*self._key_rules, *self._text_rules))

    def _find_builtin(self, data: bytes) -> Iterator[Span]:
        yield from secrets.find_secrets(data)
        for secret in self._known_secrets:
            end = 0
            while (start := data.find(secret, end)) >= 0:
                end = start + len(secret)
                yield start, end

    def _find_custom(self, data: bytes) -> Iterator[Span]:
        for rule in self._key_rules:
            done, found = 0, list(_find_outside_masks(rule, data))
            # A pattern that cannot be run could have matched any name.
            for start, end in [name.span() for name in _NAME.finditer(data)] if rule.problem else found:
                if start >= done and (span := secrets.assigned_value(data, secrets.key_around(data, start, end))):
                    done = span[1]
                    yield span
        for rule in self._text_rules:
            yield from _find_outside_masks(rule, data)


def _find_outside_masks(rule: PatternRule, data: bytes) -> Iterator[Span]:
    offset = 0
    for piece in data.split(MASK.encode()):
        yield from ((offset + start, offset + end) for start, end in rule.find(piece))
        offset += len(piece) + len(MASK)


def _secrets_of(key: str, value: str) -> list[bytes]:
    name, data = utf8(key), utf8(value)
    if not secrets.may_hold_secret(name + b"\n" + data):
        return []
    if is_secret_setting(name, data):
        return [data]
    return [data[start:end] for start, end in secrets.find_secrets(data)]


def _decode(data: bytes) -> str:
    return data.decode(errors="replace")
