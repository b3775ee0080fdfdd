"""Finds secrets in free text by what surrounds them.

One pass looks for telltale words, and only the few bytes around each are examined. Every step either looks at a
bounded window or consumes what it looked at, so time is linear whatever the text.
"""

import re
from collections.abc import Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from uimeta.redaction import names
from uimeta.redaction.formats import CIPHER_TELLTALES, FORMATS, cipher_key, formatted_secret

MASK = "*********(redacted)"

Span = tuple[int, int]

# What can follow a name that is given a value. A newline parts a property's name from its value.
_AFTER_A_NAME = ("=", " ", ": ", '"', "'", "`", "\\", "->", ",some(", "</", "\n")
_NAME_ENDINGS = {
    **{f"{ending}{after}".encode(): len(ending) for ending in names.ENDINGS for after in _AFTER_A_NAME},
    **{f"{joint}{ending},".encode(): len(ending) + 1 for ending in names.ENDINGS for joint in "._"},
    # Schemas are full of `order_key:int`, so a colon without a space is looked for only after these.
    **{f"{ending}:".encode(): len(ending) for ending in ("pass", "pw", "creds", ".key", ".auth", "_auth")},
    **{word.encode(): len(word) for word in (*names.WORDS, *names.DOUBTFUL_WORDS)},
}
_TELLTALES = list(dict.fromkeys([*FORMATS, *CIPHER_TELLTALES, *_NAME_ENDINGS]))
_SEARCH = BytesAhoCorasick(_TELLTALES, matchkind=MatchKind.Standard, implementation=Implementation.DFA)

# A port, or a host followed by a path or options, is no password. A long name alone is a token in a web address.
_USERINFO = re.compile(
    rb"""://(?:[^\s/:@;?\["']{0,128}+:(?!\d{1,5}[/;?,:)])"""
    rb"""([^\s"@]{1,256}+(?:@[^\s"@/;?,&]{1,64}+(?=@)|@[^\s"@;?,&.:]{1,64}+(?=@)){0,8})"""
    rb"""|(?:(?<=https://)|(?<=http://))([\w-]{20,256}+))@"""
)
_URL_WITH_AT = re.compile(rb"://[^\s@]{1,2048}+@")

_KEY_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_MAX_KEY_BYTES = 200
_KEY_REST = re.compile(rb"[\w.-]{0,%d}+" % _MAX_KEY_BYTES)
_QUOTE = rb"""\\{0,7}["'`]"""
# Protobuf text, JSON and XML can spell a pair as a key field and a value field.
_VALUE_FIELD = rb""",?(?:\s|\\n){0,64}+(?:\\?")?value(?:\\?")?[:=] ?|</name>\s{0,64}+<value>|>(?=[^<]{1,256}+</)"""
_JOINT = re.compile(
    rb"(?P<closed>%s(?:\](?= ?=))?)?(?P<joint>%s| {0,32}+(?:=>|->|:?=(?!=)|:|,) {0,32}+|\s{1,32}+)"
    rb"(?:[bruEN]?(?P<quote>%s))?" % (_QUOTE, _VALUE_FIELD, _QUOTE)
)
_CONCATENATION = re.compile(rb", |\)(?:\s|$)| \+ | ?\|\|")
_SENTENCE = re.compile(rb"[A-Za-z]{1,20}[ :]")
_SETTER = re.compile(rb"""(?:option|config|set|put|property|header|env)\( ?\\{0,7}["']$""", re.I)
_CONDITION = re.compile(rb"\b(?:on|where|and|or|when|having)[ (]+$", re.I)
_PLAIN_WORD = re.compile(rb"token|credentials?|authorization|^(?:pass|auth|key|pat|cookie)$", re.I)
_SCHEME = re.compile(rb"(?:bearer|basic|negotiate|token|ntlm|apikey|sharedkey|splunk|ssws) +", re.I)
_PARAMETER = rb"""[\w-]{1,64}+=(?:\\{0,7}"[^"\n]{0,1024}+"|[^\s,'"]++)"""
# What an Authorization header gives after any scheme: parameters, as with Digest, or a token that is no plain word.
_CREDENTIALS = re.compile(
    rb"""\[?[A-Za-z][\w-]{0,31}+ ++(\*{9}\(redacted\)|%s(?:, ?%s)++|(?=[a-z]{0,64}+[\d+/=:_-])[\w.~+/=:-]{8,}+)"""
    % (_PARAMETER, _PARAMETER),
    re.I,
)
_SETTING_NAME = re.compile(
    rb".+[._-](?:pass(?:word|wd|phrase)?|pwd?|secret|token|key|auth|creds|credentials?|info)", re.I
)
# A name that only holds such a word, as `TokenCache` and `secret.py` do, is more often that of a class or a file.
_ENDS_IN_SECRET_WORD = re.compile(
    rb"(?:pass(?:word|wd|phrase|code)?|ps?wd?|secret|token|key|creds|credentials?)(?:\d|[._](?:prod|dev|test))?$", re.I
)
# No host or resource has such a name, so a number after it is no port.
_PASSWORD_NAME = re.compile(rb"(?<!-)(?:pass(?:word|wd|phrase|code)|ps?wd)$", re.I)
_PORT_OR_COORDINATE = re.compile(rb"\d{1,5}(?![\w-])|[\w.-]{0,256}+:")
# Settings and passwords have dots and capitals too, so only the start of a package tells a class from them.
_CLASS_NAME = re.compile(rb"(?:com|org|net|io|javax?|scala|sun|py4j)\.(?:[a-z]\w{0,63}+\.){1,16}+[A-Z][\w$]{0,128}+")
# Code closes its brackets, and an index is no type.
_CODE_OR_URL = re.compile(rb":|//|[\w.]{0,256}+(?:<[^>\n]{0,256}+>|\([^)\n]{0,256}+\)|\[(?!\d)[^\]\n]{0,256}+\])(?!\w)")
# Outside a schema these can be passwords. Spark cuts a long schema short, even in the middle of a type.
_TYPE_IN_SCHEMA = re.compile(rb"(?:short|interval|vector|matrix),|[a-z_]{0,16}+(?:\.\.\.|>)")
_MAX_SCHEMA_BYTES = 2048
_BAD_TOKEN = re.compile(rb"(?:unexpected|unrecognized|unknown|invalid|expired|illegal) ?token$", re.I)
_WORD = re.compile(rb"[A-Za-z]{1,20}+(?![\w-])")
# Such a value is a secret even where a sentence or a schema has the same form.
_GENERATED = re.compile(rb"""(?=[^\s:]{0,64}?\d)(?=[^\s:]{0,64}?[A-Z])[\w+/=.~!@#$%^*-]{8,256}+(?![:<(])""")
_PLACEHOLDER = re.compile(
    rb"(?:\*{3,64}+(?:\(redacted\))?|[\[<](?:redacted|masked|hidden)[\]>]|\?|true|false|yes|no|null|none|\$\{[\w.:]{1,99}\})"
    rb"""(?![^\s,;&)\]}"'\\.])""",
    re.I,
)
_DATA_TYPE = re.compile(
    rb"(?:string|binary|boolean|(?:big|small|tiny)?int|integer|long|double|float|date|timestamp(?:_[ln]tz)?|variant|void)\b"
    rb"|(?:str|bytes?|bool)(?=[,;)\]>}]{0,16}+(?:[\s:]|$)|,\w{1,64}+:)"
    rb"|interval (?:year|month|day|hour|minute|second)\b"
    rb"|(?:array|struct|map|decimal|varchar|char)[<( ]",
    re.I,
)
# A separator ends a value only where another option follows, since passwords hold separators too.
_BARE_VALUE = re.compile(
    rb"""\{(?:[^}\n]|\}\}){0,256}+\}|(?:[^\s"'`\\;&,]|[;&,](?![\w.-]{1,64}+ ?(?:=|->))|["'`\\](?=\w))*+"""
)
_OPENS_PAIR = re.compile(rb"(?:^|[A-Za-z]\(|[ \[,])\($")
_OPENS_TUPLE = re.compile(rb"""(?:^|\[|[,:=] ?)\(['"]$""")
_PAIR_VALUE = re.compile(rb"""[^\s,'"#]{1,256}(?=\))(?<!\))""")
_REST_OF_LINE = re.compile(rb"[^\n]*+")
_XML_TEXT = re.compile(rb"[^<]*+")


def utf8(text: str) -> bytes:
    """Encode the text, with a question mark for half a surrogate pair, which JSON can spell but UTF-8 cannot."""
    return text.encode(errors="replace")


def may_hold_secret(data: bytes) -> bool:
    """Whether the built-in rules could mask anything in any part of the data."""
    return bool(_SEARCH.find_matches_as_indexes(data.lower()) or (b"@" in data and _USERINFO.search(data)))


def telltale_positions(data: bytes) -> list[int]:
    """A position in each part of some JSON strings in which the built-in rules could mask anything."""
    found = [start for _, start, _ in _SEARCH.find_matches_as_indexes(data.lower(), overlapping=True)]
    return found + [match.start() for match in _URL_WITH_AT.finditer(data)] if b"@" in data else found


def find_secrets(data: bytes) -> Iterator[Span]:
    """The start and end of each secret. Spans may overlap, and come in no order."""
    latest, name_end = (0, 0), 0
    for number, start, end in _SEARCH.find_matches_as_indexes(data.lower(), overlapping=True):
        if latest[0] <= start < latest[1]:
            continue
        telltale, span = _TELLTALES[number], None
        if telltale in FORMATS:
            span = formatted_secret(data, telltale, start)
        elif telltale in CIPHER_TELLTALES:
            span = cipher_key(data, start, end)
        if not span and telltale in _NAME_ENDINGS and start >= name_end:
            name = key_around(data, start, start + _NAME_ENDINGS[telltale])
            span, name_end = _secret_given_to(data, name), name[1]
        if span and not data.startswith(MASK.encode(), span[0]):
            latest = span
            yield span
    if b"@" in data:
        for match in _USERINFO.finditer(data):
            yield match.span(1 if match[1] else 2)


def _secret_given_to(data: bytes, name_span: Span) -> Span | None:
    if not _JOINT.match(data, name_span[1]):
        return None
    if names.names_secret(name := data[slice(*name_span)]):
        return assigned_value(data, name_span)
    if not names.may_name_secret(name):
        return None
    # Only a window is read, since a value that turns out to be no secret is not consumed.
    start = max(name_span[0] - _MAX_KEY_BYTES, 0)
    window = data[start : name_span[1] + _MAX_KEY_BYTES]
    span = assigned_value(window, (name_span[0] - start, name_span[1] - start))
    # A table's directories are named `/STORE_KEY=…`, and SQL has `STORE_KEY = …`.
    may_be_column = data.endswith(b"/", 0, name_span[0]) or data.startswith(b" =", name_span[1])
    is_secret = span and names.holds_secret(name, window[slice(*span)], may_be_column=may_be_column)
    return assigned_value(data, name_span) if is_secret else None


def key_around(data: bytes, start: int, end: int) -> Span:
    before = data[max(0, start - _MAX_KEY_BYTES) : start]
    rest = _end_of(_KEY_REST, data, end)
    # The dash of `key->value` is not part of the key.
    return start - len(before) + len(before.rstrip(_KEY_BYTES)), rest - data.startswith(b"->", rest - 1)


def assigned_value(data: bytes, key_span: Span) -> Span | None:
    """The value that the text gives to a key, unless the key is only a word in a sentence, a schema or a condition."""
    match = _JOINT.match(data, key_span[1])
    if not match:
        return None
    key, before = data[slice(*key_span)], data[max(0, key_span[0] - 24) : key_span[0]]
    if data.startswith(b",", key_span[1]) and (span := _second_of_pair(data, key_span, before)):
        return None if _PLACEHOLDER.match(data, span[0]) or span[0] == span[1] else span
    is_header = key.lower().endswith(b"authorization") and not match["quote"] and match["joint"].strip(b" ,")
    if is_header and (credentials := _CREDENTIALS.match(data, match.end())):
        return credentials.span(1)
    start = _end_of(_SCHEME, data, match.end())
    if _PLACEHOLDER.match(data, start) or names.is_path(key, data[start : start + 1]):
        return None
    joint, quote = match["joint"].strip(), match["quote"]
    if quote:
        # A quote that follows a comma or a space often ends a longer string, or opens the next name in a list.
        is_option = not _PLAIN_WORD.fullmatch(key) or key.isupper() or before.rstrip(b" \n'\"").endswith((b"(", b","))
        if quote.endswith(b"`") or _CONCATENATION.match(data, start):
            return None
        if joint == b"," and not _is_first_of_pair(key, before, data[start : start + 1]):
            return None
        if joint in (b"", b":") and not (is_option or (joint and match["closed"])):
            return None
        end = _end_of_quoted(data, start, quote)
    elif joint == b">" or joint.endswith(b"<value>"):
        end = _end_of(_XML_TEXT, data, start)
    elif _is_bare_assignment(data, key, before, match):
        value = data[start : _end_of(_BARE_VALUE, data, start)]
        end = start + len(value if value.startswith(b"{") else value.rstrip(b",;&.)]}"))
    else:
        return None
    return (start, end) if end > start else None


def _is_first_of_pair(key: bytes, before: bytes, value_start: bytes) -> bool:
    """Whether a quoted name is given the quoted text after its comma: in a call, a tuple or a list of arguments."""
    if key.startswith(b"--"):
        return value_start != b"-"
    return bool(_SETTER.search(before) or (b"." in key and _OPENS_TUPLE.search(before)))


def _second_of_pair(data: bytes, key_span: Span, before: bytes) -> Span | None:
    """The value in a pair as Scala prints it: `(key,value)`, or for `SET`, `(key,Some(value))` and `[[key,value]]`."""
    start = key_span[1] + 1
    if data.startswith(b"Some(", start):
        start, closing = start + len(b"Some("), b"))"
    elif before.endswith(b"SetCommand, [["):
        closing = b"]]"
    elif _OPENS_PAIR.search(before) and (b"." in data[slice(*key_span)] or not before.endswith(b" (")):
        return match.span() if (match := _PAIR_VALUE.match(data, start)) else None
    else:
        return None
    # The value may hold brackets and newlines, so it runs to the last brackets in the line that has the first ones.
    if (first := data.find(closing, start)) < 0:
        return start, len(data)
    return start, data.rfind(closing, first, _end_of(_REST_OF_LINE, data, first))


def _is_bare_assignment(data: bytes, key: bytes, before: bytes, match: re.Match[bytes]) -> bool:
    joint, start = match["joint"], match.end()
    if data.startswith((b'{"', b"{\\", b"{'", b"["), start):
        return False
    match joint.strip():
        case b"" | b"," if key.startswith(b"--"):
            return not data.startswith(b"-", start)
        case b"":
            # This is the form of spark-defaults.conf, and also that of any sentence about a setting.
            return key.count(b".") > 1 and bool(_SETTING_NAME.fullmatch(key) and _GENERATED.match(data, start))
        case b":":
            if key.lower().endswith(b"authorization"):
                return bool(_SCHEME.match(data, start) or _GENERATED.match(data, start))
            if joint == b":":
                return _is_secret_after_colon(data, key, before, start)
            opens_sentence = _PLAIN_WORD.search(key) and _SENTENCE.match(data, start)
            is_prose = opens_sentence or _PLAIN_WORD.fullmatch(key) or key.endswith((b"Exception", b"Error"))
            return joint in (b": ", b" : ") and not is_prose and not _DATA_TYPE.match(data, start)
        case b",":
            return False
    # `(token = 5)`, `a.token = b.token` and `token -> upper(token)` speak of a column.
    if joint == b" = " and before.endswith((b"(", b"('")):
        return False
    column = key.rpartition(b".")[2]
    head = data[start : start + 64].split(b" ")[0]
    return not (_CONDITION.search(before) or head.endswith(b"." + column) or b"(" + column in head)


def _is_secret_after_colon(data: bytes, key: bytes, before: bytes, start: int) -> bool:
    """Whether `key:value` gives a secret. Schemas, addresses, images, coordinates and ARNs have the same form."""
    is_password = _PASSWORD_NAME.search(key)
    if not is_password and (before.endswith(b":") or _CLASS_NAME.match(data, start)):
        return False
    if _GENERATED.match(data, start):
        return True
    is_field = before.endswith((b"<", b",")) and b"struct<" in data[max(0, start - _MAX_SCHEMA_BYTES) : start]
    is_type = _DATA_TYPE.match(data, start) or (is_field and _TYPE_IN_SCHEMA.match(data, start))
    if is_type or _CODE_OR_URL.match(data, start):
        return False
    is_class = not is_password and _CLASS_NAME.fullmatch(key) and _WORD.match(data, start)
    is_located = before.endswith((b"/", b"@", b"$")) or is_class
    if _PORT_OR_COORDINATE.match(data, start) and (is_located or not is_password):
        return False
    if _SETTING_NAME.fullmatch(key) and not is_class:
        return True
    is_prose = _BAD_TOKEN.search(before + key) and _WORD.match(data, start)
    return bool(_ENDS_IN_SECRET_WORD.search(key)) and not (is_located or is_prose)


def _end_of_quoted(data: bytes, start: int, quote: bytes) -> int:
    """The end of a quoted value, which may hold escaped or doubled quotes. One that was cut off ends with its line."""
    while (end := data.find(quote, start)) >= 0:
        if data.startswith(quote * 2, end):
            start = end + 2 * len(quote)
        elif (end - start - len(data[start:end].rstrip(b"\\"))) % 2:
            start = end + len(quote)
        else:
            return end
    return end if (end := data.find(b"\n", start)) >= 0 else len(data)


def _end_of(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    return match.end() if (match := pattern.match(data, start)) else start


def mask_spans(data: bytes, spans: Iterable[Span]) -> bytes:
    pieces: list[bytes] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += data[done:start], MASK.encode()
        done = max(done, end)
    return b"".join([*pieces, data[done:]])
