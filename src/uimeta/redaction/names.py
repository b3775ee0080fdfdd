"""Decides whether a setting, option or variable holds a secret, by its name and in doubtful cases by its value."""

import re

_KEY_KINDS = ("access", "account", "api", "private", "encryption")
_JOINTS = ("", ".", "_", "-")
_AFTER_PASS = (
    "prod",
    "production",
    "dev",
    "test",
    "qa",
    "uat",
    "stage",
    "staging",
    "ro",
    "rw",
    "old",
    "new",
    "b64",
    "base64",
)
# A name that holds one of these is a secret's.
WORDS = [
    *("password", "passwd", "passphrase", "passcode", "pwd", "pswd", "secret", "token", "credential", "authorization"),
    *("azure.sas", "auth.user.info", "auth_user_info", "authparam", "auth.param"),
    *("auth_string", "auth.string", "kerberos.ticket", "kerberos-ticket", "clientcertpem", "encryption.new.key"),
    *(f"{kind}{joint}key" for kind in _KEY_KINDS for joint in _JOINTS),
]
# A name that ends in one of these may be a secret's. They are common in plans, where no value follows them.
ENDINGS = ("pass", "pw", "auth", "key", "pat", "creds", "cookie", "sas")
# Only text with one of the words or endings is looked at, so these lists must have every spelling that a rule accepts.
DOUBTFUL_WORDS = [
    "webhook",
    *(f"connection{joint}string" for joint in _JOINTS),
    *(f"pass{joint}{word}" for word in _AFTER_PASS for joint in _JOINTS),
]

# The word must not run on into another, as in `tokenizer`, `max_tokens` and `secretary`.
_SECRET_NAME = re.compile(
    rb"(?i:%s)(?:(?<=[a-z])(?![a-z])|(?<=[A-Z])(?![A-Za-z])|(?=(?i:key|value|accesskey|string))|(?i:(?<!token)s\b))"
    % "|".join(map(re.escape, WORDS)).encode()
)
_ABOUT_A_SECRET = re.compile(
    rb"(?:count|provider|enabled?|type|file|path|dir|interval|length|len|size|timeout|ratio|class|name|col|column"
    rb"|endpoint|index|version|mode|manager|renewer|algorithm|expiry|period|authorization\..*|(?<![a-z])(?:ms|at)"
    rb"|^token_?id|credentials\.source|(?:^|[._-])(?:max|min|num|per|[be]os|pad|unk)[._-]?token(?:_id)?)s?$",
    re.I,
)
_DOUBTFUL_NAME = re.compile(f"(?:{'|'.join(ENDINGS)})$|{'|'.join(map(re.escape, DOUBTFUL_WORDS))}".encode())
_CAMEL_HUMP = re.compile(rb"(?<=[a-z\d])(?=[A-Z])")


def _ending(words: str) -> re.Pattern[bytes]:
    """A pattern for the last words of a name that has been written in lower case with dots between its words."""
    return re.compile(rb"(?:^|\.)(?:%s)$" % words.encode())


_PASSWORD = _ending(r"(?:db|pg|ssh|smtp|store|keystore|key|bind|user|admin|root|require)?(?:pass|pw)|creds")
_PASSWORD_FOR = _ending(rf"pass\.(?:{'|'.join(_AFTER_PASS)})")
_ROUND = _ending(
    r"(?:by|first|second|third|last|next|final|single|one|two|multi|per|num|max|min|forward|backward|low|high|band"
    r"|must|should|can|did|is|has|all|season|day|boarding|optimizer|merge|scan|sort)\.pass"
)
_AUTH = _ending(r"(?:basic|master|o)?auth")
_MECHANISM = re.compile(
    rb"(?i:simple|kerberos|basic|bearer|digest|ldap|nosasl|sasl|plain|ntlm|negotiate|spnego|gssapi|custom|pam|iam|jwt"
    rb"|oauth2?|tls|ssl|mtls|anonymous|default|required|requested|optional|enabled|disabled|on|off|auth(?:-int|-conf)?"
    rb"|delegationtoken|scram-sha-\d+|msi|aad)|(?:[a-z]\w*\.){2,}[A-Z][\w$]*"
)
_SECRET_KEY = _ending(
    r"(?:storage|master|shared|licen[cs]e|signing|subscription|sse|sse\.c|sas|auth|admin|ssh|hmac|aes|crypto?|cipher"
    r"|encrypt|decrypt|decryption|functions|pvt|priv|jwt|blob|adls|azure|aws|cosmos|sendgrid|stripe|openai|anthropic"
    r"|mailgun|twilio|datadog|dd\.app|pagerduty|wandb)\.?key"
)
_DATA_KEY = _ending(
    r"(?:partition(?:ing)?|primary|foreign|sort|join|row|hash|range|cache|group(?:ing)?|public|pub|gpg|s3|object|file"
    r"|record|shard|bucket|cluster(?:ing)?|dist|distribution|merge|unique|business|natural|surrogate|composite|lookup"
    r"|dedupe?|index|order|date|time|id|idempotency|message|kafka|routing|map|split|config|conf|job|run|task|batch"
    r"|input|output|source|target|table|column|tag|label|project|upsert|watermark)\.?key"
)
_VARIABLE_KEY = re.compile(rb"(?:^|Env\.|^-D)[A-Z][A-Z\d_]*_KEY$")
_ANY_KEY = _ending(r"\w+\.key|(?:app|ssl|client|consumer)key|pat|sas|connection\.?string")
_RANDOM = re.compile(
    rb"(?=[\w+/=.~-]{16,}$).*?(?:(?<![A-Za-z\d])(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z\d]{12}|-[\da-f]{4}-[\da-f]{12})"
)
_NO_SECRET = re.compile(
    rb".?|true|false|none|null|\d{1,3}|(?:/|\./|file:|s3a?:|hdfs:|gs:|dbfs:)[\w./:-]*\.\w{2,8}", re.I
)


def names_secret(name: bytes) -> bool:
    """Whether the name alone shows that its value is a secret."""
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def may_name_secret(name: bytes) -> bool:
    """Whether the name is one that both secrets and ordinary settings have, so that `holds_secret` must decide."""
    return bool(_DOUBTFUL_NAME.search(name.lower()))


def holds_secret(name: bytes, value: bytes, *, may_be_column: bool = False) -> bool:
    """Whether a doubtful name, such as `db.pass` or `SENDGRID_KEY`, has a secret as its value."""
    words = _CAMEL_HUMP.sub(b".", name.removeprefix(b"-D")).lower().replace(b"_", b".").replace(b"-", b".")
    if _NO_SECRET.fullmatch(value):
        return False
    if _PASSWORD_FOR.search(words):
        words = words.rpartition(b".")[0]
    if _PASSWORD.search(words):
        return not _ROUND.search(words)
    if _AUTH.search(words):
        # A tuple of a user and a password is one of the formats.
        return not (_MECHANISM.fullmatch(value) or value.startswith(b"("))
    if b"webhook" in words:
        return value.startswith(b"http")
    if words.endswith(b"cookie"):
        return b"=" in value or bool(_RANDOM.match(value[:256]))
    if _SECRET_KEY.search(words):
        return True
    if _DATA_KEY.search(words):
        return False
    if _VARIABLE_KEY.search(name) and not may_be_column and value.strip(b"-0123456789"):
        return True
    return bool(_ANY_KEY.search(words) and _RANDOM.match(value[:256]))


def is_path(name: bytes, value: bytes) -> bool:
    """Whether the value is the working directory, or the file that holds a private key."""
    return value.startswith(b"/") and (name.endswith(b"PWD") or b"private" in name.lower())


def is_secret_setting(name: bytes, value: bytes) -> bool:
    if value.lower() in (b"", b"true", b"false"):
        return False
    if names_secret(name):
        return not is_path(name, value)
    return may_name_secret(name) and holds_secret(name, value)
