"""The secrets that are known by their own form, or by the command or function that they are given to.

Each pattern is matched where its telltale stands, and its first group is the secret. Telltales are in lower case.
"""

import re
from functools import cache

# Between the words of a command, which may also be printed as a list.
_GAP = rb"""[ \t,'"\\]{1,8}+"""
_ARGUMENT = rb"""((?<=')[^'\n]{1,256}+|(?<=")[^"\\\n]{1,256}+|[^\s'"\\-][^\s'"\\]{0,255}(?<![,)]))"""


def _option(command: bytes, option: bytes, secret: bytes = _ARGUMENT) -> bytes:
    """A pattern for the value of a command's option. The case of an option matters."""
    return rb"""(?<![\w.:-])%s(?=[ '"\\]|, -)[^\n|;]{0,512}?(?<=[ '"])(?-i:%s)%s""" % (command, option, secret)


# A password in SQL. With Oracle's `REPLACE`, the old password is masked together with the new one.
_SQL_QUOTED = rb"""(?<=['"])(?:[^'"\n]|''|['"] replace ['"])++"""
_SQL_BARE = rb"""(?<!['"])(?!(?:random|password|values|null|expire|policy|lock|history)\b)\w[^\s;'"]*+"""
_SQL_BARE += rb"""(?: replace [^\s;]++)?"""
_IDENTIFIED = (
    rb"""(?:(?:with|via)\s++['"]?\w{1,64}+['"]?\s++(?:by|as|using)|by)\s++(?:(?:values|password)\s*+\(?(?=['"]))?"""
)
_TEXT_ARGUMENT = rb"""[^,()\n]{1,256}+, ?"""

_BY_CONTEXT = {
    b"sig=": rb"(?<=[?&;])sig=([\w%+/=.~-]+)",
    b"signature=": rb"signature=([\w%+/=.~-]{16,})",
    **{
        name + b"%3d": name + rb"%3d((?:(?!%26|%3b)[\w%+.~-])++)"
        for name in (b"password", b"secret", b"token", b"apikey", b"api_key", b"%26sig")
    },
    **{
        name + b"%22%3a": name + rb"%22%3a(?:%20|\+)?%22((?:(?!%22)[\w%+.~-])++)"
        for name in (b"password", b"secret", b"token")
    },
    b"aws_secret_access_key ": rb"(?<=set )aws_secret_access_key +" + _ARGUMENT,
    b"?key=": rb"\?key=([\w%+/=.~-]{16,}+)(?<!\.\w{3})(?<!\.\w{4})",
    b"&key=": rb"&key=([\w%+/=.~-]{16,}+)(?<!\.\w{3})(?<!\.\w{4})",
    b"pass:": rb"""(?<![\w.-])pass:(?:(?<=-pass pass:)|(?<=-passin pass:)|(?<=-passout pass:)"""
    rb"""| (?=[a-z]{0,64}\d)(?=\d{0,64}[a-z])(?=\S{8}))([^\s'"\\,]++)""",
    b"storepass ": rb"(?<=-)storepass +" + _ARGUMENT,
    b"keypass ": rb"(?<=-)keypass +" + _ARGUMENT,
    b"?code=": rb"\?code=([\w%+/=-]{40,})",
    b"bearer ": rb"bearer +(?=[a-z]{0,64}[\d_.~+/-]\w|[a-z]{20})([\w.~+/=-]{7,}[\w=])",
    b"cookie:": rb"""cookie: ?\[?((?:[\w.-]{1,128}+=|(?=[a-z]{0,64}\d)[\w%+/.-]{15})"""
    rb"""(?:[^\s"'\\]| (?=[\w.-]{1,128}+=)|(?<=;) |(?<==)"[^"\s]++"(?=;))++)""",
    # Sentences have "identified by" too, so a password without quotes counts only in capitals or after a user's name.
    b"identified": rb"""(?:(?-i:IDENTIFIED)|identified(?=\s++%s['"]))\s++%s['"]?(%s|%s)"""
    % (_IDENTIFIED, _IDENTIFIED, _SQL_QUOTED, _SQL_BARE),
    **{
        verb + b" user ": verb + rb" user \S{1,256}+\s++(?:identified\s++by|(?:with )?password)\s++(%s)" % _SQL_BARE
        for verb in (b"create", b"alter")
    },
    b"set password for ": rb"""set password for \S{1,256}+ ?= ?(?:password\()?['"](%s)""" % _SQL_QUOTED,
    # These stand in the lines of source code that a Python traceback quotes.
    **{
        start: re.escape(start) + _TEXT_ARGUMENT * skipped + rb"""['"]([^'"\n]{1,256}+)['"]\)"""
        for start, skipped in ((b"auth=(", 1), (b"basicauth(", 1), (b"digestauth(", 1), (b"getconnection(", 2))
    },
    b"private key-----": rb"private key-----(?:\s|\\n|(?:proc-type|dek-info): [\w,-]++)*+"
    rb"([a-z\d+/]{32}[a-z\d+/=\s\\]*+)",
    b"private key block-----": rb"private key block-----([^-]{32,}+)",
    b"jdbc:oracle:": rb"""jdbc:oracle:\w{1,8}:[^\s/@:]{1,128}/("[^"]{1,256}"|[^\s/]{1,256})@""",
    b"hooks.slack.com/": rb"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{8,}+)",
    b"/api/webhooks/": rb"/api/webhooks/\d++/([\w-]{16,}+)",
    b"office.com/webhook": rb"office\.com/webhook\w{0,2}/([\w@/-]{16,}+)",
    b"hooks.zapier.com/": rb"hooks\.zapier\.com/hooks/catch/([\w/]{8,}+)",
    b"telegram.org/bot": rb"telegram\.org/bot(\d++:[\w-]++)",
    b"curl": _option(
        rb"curl",
        rb"""(?:(?:-[a-zA-Z]{0,4}[uU]|--(?:proxy-)?user)[ =,'"\\]{0,8}+[^\s:'"]{0,128}+:"""
        rb"""|-b[ ,'"\\]{1,8}+[\w.-]{1,128}+=)""",
        rb"""([^\s'"\\]{1,256}(?<![,)]))""",
    ),
    b"mysql": _option(rb"mysql(?:dump|admin|import|sh)?", rb"""-p(?!', |", )['"]?"""),
    b"mariadb": _option(rb"mariadb(?:-dump)?", rb"""-p(?!', |", )['"]?"""),
    b"sshpass": _option(rb"sshpass", rb"-p(?:%s)?" % _GAP),
    b"beeline": _option(rb"beeline", rb"-p" + _GAP),
    b"mongo": _option(rb"mongo(?:sh|dump|restore|export|import)?", rb"-p" + _GAP),
    b"cqlsh": _option(rb"cqlsh", rb"-p" + _GAP),
    b"cypher-shell": _option(rb"cypher-shell", rb"-p" + _GAP),
    b"bcp": _option(rb"bcp", rb"-P" + _GAP),
    b"docker login": _option(rb"docker login", rb"-p" + _GAP),
    b"az login": _option(rb"az login", rb"-p" + _GAP),
    b"redis-cli": _option(rb"redis-cli", rb"-a" + _GAP),
    b"sqlcmd": _option(rb"sqlcmd", rb"-P" + _GAP),
    b"ldapsearch": _option(rb"ldapsearch", rb"-w" + _GAP),
    b"lftp": _option(rb"lftp", rb"-u +[\w.@-]{1,128}+,"),
    b"smbclient": _option(rb"smbclient", rb"-U +[^\s%]{1,128}+%"),
    b"sqlplus": rb"""sqlplus%s(?:-\w{1,8}%s){0,4}\w{1,128}/([^\s@'"\\]{1,256})""" % (_GAP, _GAP),
}

# The start of each token, and the pattern of the rest. The case of both matters.
_TOKENS = {
    "eyJ": r"[\w-]{8,}+\.eyJ[\w-]++\.[\w-]*+",  # JSON web token
    "AKIA": r"[A-Z2-7\d]{16}\b",  # AWS
    "ASIA": r"(?=[A-Z]{0,15}\d)[A-Z\d]{16}\b",
    "IQoJb3JpZ2lu": r"[\w+/=]{40,}+",
    "FwoGZXIvYXdz": r"[\w+/=]{40,}+",
    "ABSK": r"[A-Za-z\d+/=]{100,}+",
    "bedrock-api-key-": r"[\w+/=]{28,}+",
    # The first words of a PEM private key, in base 64.
    **dict.fromkeys(["LS0tLS1CRUdJTiBQUklWQVRF", "LS0tLS1CRUdJTiBSU0EgUFJJVkFU"], r"[\w+/=]{40,}+"),
    "4b1d": r"(?=[a-z\d]{0,37}[A-Z])[A-Za-z\d]{38}\b",  # ClickHouse
    "sha256~": r"[\w-]{43}",  # OpenShift
    "dt0c01.": r"[A-Za-z\d]{24}\.[A-Za-z\d]{64}",  # Dynatrace
    "LTAI": r"[A-Za-z\d]{16,20}\b",  # Alibaba Cloud
    "AIza": r"[\w-]{35}",  # Google
    "ya29.": r"[\w.-]{20,}+",
    "GOCSPX-": r"[\w-]{20,}+",
    "dapi": r"[\da-f]{32}(?:-\d)?",  # Databricks
    "dose": r"[\da-f]{32}",
    "cflt": r"[A-Za-z\d+/]{60}",  # Confluent
    **dict.fromkeys(["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], r"\w{20,}+"),
    **dict.fromkeys(["glpat-", "gldt-", "glrt-", "glptt-"], r"[\w-]{20,}+"),  # GitLab
    **dict.fromkeys(
        ["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxe-", "xoxo-", "xapp-"], r"\d[\w-]{10,}+"
    ),  # Slack
    **dict.fromkeys(["sk_live_", "sk_test_", "sk_prod_", "rk_live_", "rk_test_", "whsec_"], r"\w{16,}+"),  # Stripe
    **dict.fromkeys(["sk-ant-", "sk-proj-", "sk-svcacct-", "sk-admin-", "sk-or-"], r"[\w-]{20,}+"),  # Model APIs
    **dict.fromkeys(["hf_", "gsk_", "npm_"], r"[A-Za-z\d]{30,}+"),  # Hugging Face, Groq, npm
    **dict.fromkeys(["shpat_", "shpss_", "dop_v1_", "doo_v1_"], r"[\da-f]{32,}+"),  # Shopify, DigitalOcean
    **dict.fromkeys(["shpca_", "shppa_", "dor_v1_", "sntryu_", "pul-", "rubygems_"], r"[\da-f]{32,}+"),
    **dict.fromkeys(["pplx-", "pnu_", "ntn_", "lin_api_", "dp.pt.", "squ_", "sqp_", "sqa_"], r"[A-Za-z\d]{36,}+"),
    **dict.fromkeys(["pscale_pw_", "pscale_tkn_", "pscale_oauth_", "xkeysib-", "PMAK-", "NRII-"], r"[\w=.-]{32,}+"),
    **dict.fromkeys(["ops_eyJ", "cmVmdGtu", "sq0atp-"], r"[\w+/=-]{22,}+"),  # 1Password, Artifactory, Square
    **dict.fromkeys(["hvs.", "hvb."], r"[\w-]{24,}+"),  # Vault
    **dict.fromkeys(["glsa_", "glc_", "sntrys_", "dckr_pat_", "pcsk_", "ATATT3", "AKCp"], r"[\w+/=-]{24,}+"),
    "pypi-AgE": r"[\w-]{40,}+",
    "SG.": r"[\w-]{16,32}+\.[\w-]{16,}+",  # SendGrid
    "NRAK-": r"[A-Z\d]{27}",  # New Relic
    "AGE-SECRET-KEY-1": r"[A-Z\d]{58}",
}
# These tokens have their telltale in the middle: Microsoft Entra's client secrets, and OpenAI's older keys.
_INNER_TELLTALES = {
    b"7q~": (3, rb"(?<![\w~.-])([\w~.-]{3}7Q~[\w~.-]{31,34})"),
    b"8q~": (3, rb"(?<![\w~.-])([\w~.-]{3}8Q~[\w~.-]{31,34})"),
    b"t3blbkfj": (23, rb"(sk-\w{20}T3BlbkFJ\w{20})"),
}

# By telltale: how many bytes before it the pattern starts, and the pattern.
FORMATS: dict[bytes, tuple[int, bytes]] = {
    **{telltale: (0, rb"(?i)" + pattern) for telltale, pattern in _BY_CONTEXT.items()},
    **_INNER_TELLTALES,
    **{
        start.lower().encode(): (0, rf"(?:(?<![\w-])|(?<=\\n)|(?<=%3D))({re.escape(start)}{rest})".encode())
        for start, rest in _TOKENS.items()
    },
}
# Most logs show only a few of the telltales, and compiling every pattern would delay each command.
_compiled = cache(re.compile)

# Spark prints `aes_encrypt(…)`, and once it has optimised the plan `aesEncrypt(…)` or `aesEncrypt, …`.
CIPHER_TELLTALES = [
    f"{family}{verb}".encode() for family in ("aes_", "aes", "pgp_sym_") for verb in ("encrypt", "decrypt")
]
_CALL = re.compile(rb" ?\(|, ")
_MAX_ARGUMENT_BYTES = 2048
_PUNCTUATION = re.compile(rb"""[(),]|(?<=[(, ])'[^'\n]{0,256}+'(?=[,) ])|"[^"\n]{0,256}+"(?=[,) ])""")
_QUOTED_KEY = re.compile(
    rb"""\s*+(?:key ?=> ?)?(?:\w{1,16}\( ?|[xXbr])?\\?(['"])((?:(?!\\?\1)[^\n]|\1\1){1,256}+)\\?\1(?!\w)"""
)
# In a plan a literal has no quotes, but the cipher's mode follows it.
_PLAIN_KEY = re.compile(rb" (?:cast\()?((?:(?!crypt[(,])[^\n]){1,256}?)(?: as binary\))?, (?:GCM|ECB|CBC)\b", re.I)
# Before a plan is analysed, a quote marks each function and column, and the mode may be missing.
_LAST_ARGUMENT = re.compile(rb" ([^\n)]{1,256}+)\)")
_COLUMN = re.compile(rb"(?:\w{1,32}\(){0,4}(?:[\w.]++#\d++L?(?: as \w++)?\)*|'[\w.]++|[A-Za-z_]{1,15})")


def formatted_secret(data: bytes, telltale: bytes, start: int) -> tuple[int, int] | None:
    """The start and end of the secret to which a telltale of `FORMATS` at `start` belongs."""
    before, pattern = FORMATS[telltale]
    return match.span(1) if (match := _compiled(pattern).match(data, max(start - before, 0))) else None


def cipher_key(data: bytes, name_start: int, name_end: int) -> tuple[int, int] | None:
    """The start and end of the literal key in a call of a cipher function, which is its second argument."""
    if not (call := _CALL.match(data, name_end)):
        return None
    depth = 0
    for mark in _PUNCTUATION.finditer(data, call.end(), call.end() + _MAX_ARGUMENT_BYTES):
        depth += (mark[0] == b"(") - (mark[0] == b")")
        if depth < 0:
            return None
        if mark[0] == b"," and not depth:
            if key := _QUOTED_KEY.match(data, mark.end()):
                return key.span(2)
            key = _PLAIN_KEY.match(data, mark.end())
            if not key and data.endswith((b"'", b"'try_"), 0, name_start):
                key = _LAST_ARGUMENT.match(data, mark.end())
            return key.span(1) if key and not _COLUMN.fullmatch(key[1]) else None
    return None
