"""What a secret looks like.

Run text is hostile, so every pattern takes linear time: a repeat is bounded, or is possessive and can't start
again inside what it has passed over.
"""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from steplens.redact.looks import is_random, is_stand_in

Kind = Literal["private key", "key", "token", "password", "pattern", "email", "user"]
"""Where two finds overlap, the kind that comes first here names the whole."""


class Find(NamedTuple):
    start: int
    stop: int
    kind: Kind
    value: str
    """The secret without escapes, so that it gets one placeholder however it is written."""


class Rule(NamedTuple):
    kind: Kind
    hints: tuple[str, ...]
    """The pattern is tried only on text that holds one of these, in any case."""
    pattern: re.Pattern[str]
    """The secret is the group that matched, or else the whole match."""
    accepts: Callable[[re.Match[str]], object] = bool

    def finds(self, text: str) -> Iterator[Find]:
        for match in self.pattern.finditer(text):
            group = match.lastindex or 0
            if self.accepts(match):
                yield Find(*match.span(group), self.kind, match[group])


class Rules:
    def __init__(self, *rules: Rule) -> None:
        self._rules = rules
        self._hints = sorted({hint for rule in rules for hint in rule.hints})

    def finds(self, text: str, hinting: str | None = None) -> list[Find]:
        """Hints are looked for in `hinting`, by default the text itself."""
        present = set(filter((hinting or text).lower().__contains__, self._hints))
        due = [rule for rule in self._rules if not present.isdisjoint(rule.hints)] if present else ()
        return [find for rule in due for find in rule.finds(text)]


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.ASCII)


def _key(prefixes: str, rest: str) -> Rule:
    """A key that begins with one of `prefixes`. The literal comes first in the pattern, which is far faster."""
    starts = [re.escape(prefix) for prefix in prefixes.split()]
    pattern = "|".join(f"{start}(?<![A-Za-z]{start})" if len(start) < 5 else start for start in starts)
    hints = tuple(prefixes.lower().split())
    return Rule("key", hints, _pattern(f"(?:{pattern}){rest}"), lambda match: is_random(match[0]))


_CODE = re.compile(r"(?:self|args|config|cfg|settings)\.[\w.]+|(?:\)|, | [+%] ).*(?:[(\[=]|[,+] )f?")
"""An attribute, or what lies between two strings, as in `input("Password: ") + input("Again: ")`."""


def _is_real(match: re.Match[str]) -> bool:
    return bool(match.lastindex) and not is_stand_in(match[match.lastindex or 0])


def _assigned(kind: Kind, names: str, hints: str, quoted: str, shortest: int) -> Rule:
    """A value given to a telling name. Without quotes it may be code: it must hold a digit, or be in a .env or URL."""
    value = rf"""(?:"({quoted % '"'})"|'({quoted % "'"})'|([^\s"'`\\&,;()\[\]{{}}<>]{{{shortest},}}+))"""
    pattern = _pattern(rf"""(?i:{names})["'\]]{{0,2}}[ \t]{{0,8}}(?::[ ]str[ ]=|[:=])[ \t]{{0,8}}{value}""")

    def accepts(match: re.Match[str]) -> bool:
        text, start = match.string, match.start()
        if (bare := match[3]) is not None:
            label = text[start : match.start(3)]
            in_query = text.endswith(("?", "&"), 0, start) or text.startswith("&", match.end())
            is_setting = label.endswith("=") and (label.isupper() or in_query)
            if text.startswith(("(", "["), match.end()) or bare.startswith("="):
                return False
            if not is_setting and not re.search("[0-9]", bare):
                return False
        return _is_real(match) and not _CODE.fullmatch(match[match.lastindex or 0])

    return Rule(kind, tuple(hints.split()), pattern, accepts)


def _password(hints: tuple[str, ...], source: str) -> Rule:
    """A password in a group of the pattern, unless it is a stand-in."""
    return Rule("password", hints, _pattern(source), _is_real)


def _option(programs: str, flag: str) -> Rule:
    """A password that one of `programs` takes after a flag whose name says nothing."""
    value = r"""(?:"([^"\r\n]{3,256}+)"|'([^'\r\n]{3,256}+)'|([^\s"'`-][^\s"'`]{2,255}+))"""
    source = rf"\b(?:{programs})\w{{0,8}}+(?:[^\r\n|;]{{0,300}}?) {flag}{value}"
    return _password(tuple(programs.split("|")), source)


def _is_user(match: re.Match[str]) -> bool:
    return bool(match.lastindex) and not re.fullmatch(r"Shared|Public|.*\.(?:html?|php)", match[match.lastindex or 0])


def _is_address(match: re.Match[str]) -> bool:
    """Not a Git remote, an image at twice the size, or a product of matrices."""
    is_call = match.string.startswith("(", match.end()) and len(match[0].rpartition(".")[2]) > 3
    return not is_call and not re.search(r"^git@|@self\.\w{4}|@[0-9]x\.\w+$|\.(?:png|jpe?g|svg|webp)$", match[0])


_BASE64 = r"A-Za-z0-9+/=\\\r\n"
_PEM = r"(?: [A-Z0-9]{1,12}){0,3} PRIVATE KEY(?: BLOCK)?-----"
_NAME = r"""[^\s/\\"'`:;,<>|*?$(){}\[\]&]{1,64}"""
_FULL_NAME = rf"{_NAME}(?:(?: [A-Z][\w.-]{{0,32}}){{1,2}}(?=[/\\]))?"
_PASSWORD_NAMES = (
    r"passw(?:or)?d|passphrase|passcode|[_;]pwd|(?-i:\bpwd)(?!\W{1,5}/)|_pw|(?:db|user|admin|root)_?pass|(?-i:_PASS)"
)
_URL_PASSWORD = r"""(?![0-9]{1,5}\?\w{1,64}=)[^\s/"]{1,1024}|(?![0-9]{0,5}[/?]|[${])[^\s"'@]{1,256}+"""

_WRITTEN = (
    _password(("://",), rf"""://[^\s/:"'\[]{{0,256}}+:({_URL_PASSWORD})@(?=[\w\[/])"""),
    Rule(  # With an escaped quote in it.
        "password",
        ("passw",),
        _pattern(r'(?i:password)": ?"([^"\\\r\n]{0,256}+\\"(?:[^"\\\r\n]|\\.){0,256}+)"'),
    ),
    Rule(
        "user",
        ("home", "users"),
        re.compile(
            rf"://[\w.:-]{{1,256}}+/(?:home|Users)/|(?:/home/|\\home\\{{1,16}}+)({_NAME})(?<!\.)"
            rf"|(?:/Users/|:[/\\]{{1,16}}+(?i:users)[/\\]{{1,16}}+)({_FULL_NAME})(?<!\.)"
        ),
        _is_user,
    ),
)
WRITTEN = Rules(*_WRITTEN)
"""Rules for text whose `\\n` or `%2F` may be no escape at all. They run on it both as written and decoded."""

RULES = Rules(
    *_WRITTEN,
    # To its end line; or, of a key that was cut, as far as there is base64 on either side.
    Rule(
        "private key",
        ("private key",),
        _pattern(
            rf"-----BEGIN{_PEM}(?:(?:[^-]|-(?!----)){{0,20000}}+-----END{_PEM}"
            rf"|(?:\s*+[\w-]{{1,20}}+: [^\r\n]{{1,80}}+){{0,4}}(?:\s*+[{_BASE64}]{{16,}}+)++)"
        ),
    ),
    Rule("private key", ("private key",), _pattern(rf"(?<![{_BASE64}])[{_BASE64}]{{32,}}+-----END{_PEM}")),
    _key("sk-", r"[\w-]{16,}+"),  # OpenAI, Anthropic, OpenRouter, DeepSeek
    _key("hf_ api_org_ gsk_ r8_ fw_ npm_ jina_ e2b_ fc-", r"[A-Za-z0-9]{20}[\w-]*+"),
    _key("xai- pplx- tvly- csk- nvapi- pcsk_ lsv2_ tgp_v1_ dop_v1_ glpat- pypi-AgE GOCSPX-", r"[\w-]{20,}+"),
    _key("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{20,}+"),
    _key("sk_live_ sk_test_ rk_live_ rk_test_ whsec_ shpat_", r"\w{16,}+"),
    _key("sk_", r"[A-Za-z0-9]{32,}+"),
    _key("xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-", r"[\w-]{10,}+"),
    _key("AKIA ASIA", r"[A-Z0-9]{16,}+"),
    _key("AIza ya29.", r"[\w-]{20,}+"),
    _key("SG.", r"[\w-]{20,24}+\.[\w-]{40,}+"),
    _key("dapi", r"[0-9a-f]{32}"),
    Rule("key", ("hooks.slack.com",), _pattern(r"hooks\.slack\.com/services/([\w/]{20,}+)")),
    Rule("key", ("/api/webhooks/",), _pattern(r"/api/webhooks/[0-9]{15,22}/([\w-]{40,}+)")),  # Discord
    Rule("key", (":aa",), _pattern(r"[0-9]{8,10}:AA[\w-]{32,}+")),  # Telegram
    Rule("token", ("sig=", "signature="), _pattern(r"(?i)(?:[?&]sig|signature)=([\w+/=-]{20,}+)")),
    Rule("token", ("eyj",), _pattern(r"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+")),
    Rule(
        "token",
        ("authorization",),
        _pattern(r"""(?i)authorization["'\]]{0,2} ?[:=,] ?["']?(?:(?:bearer|basic|token) {1,8}([\w.~+/=|:-]{4,}+))"""),
        _is_real,
    ),
    Rule(
        "token",
        ("bearer",),
        _pattern(r"(?i:bearer) {1,8}(?![a-z]{1,20}+(?![\w+/=-]|\.\w))([\w.~+/=|-]{8,}+)"),
        lambda match: is_random(match[1].rstrip(".")) and _is_real(match),
    ),
    Rule("token", ("cookie",), _pattern(r"""(?i)cookie["']?: ?["']?([\w.-]{1,64}+=[^\r\n"']{8,}+)""")),
    Rule("token", ("://",), _pattern(r"://([\w-]{20,}+)@")),
    _assigned(
        "key",
        "api[-_ ]?key|(?:secret|access|account|private)[-_]?key|secret|authorization",
        "key secret authorization",
        r"[^\s%s]{8,4096}+",
        12,
    ),
    _assigned("token", "token", "token", r"[^\s%s]{16,4096}+", 12),
    _assigned("password", _PASSWORD_NAMES, "pass pw", r"[^\r\n%s]{4,256}+", 4),
    _password(
        ("passw", "passphrase"),
        r"(?i:passw(?:or)?d|passphrase)\*{0,2}(?::| is| =)\*{0,2} {0,4}`([^`\r\n]{4,256}+)`",
    ),
    _password(  # A whole line of a .env file, which needs no quotes around punctuation.
        ("password=",),
        r"""(?m)PASSWORD=(?![\w.]{1,64}+[(\[])([^\s"']{4,256}+)(?<!,)\r?$""",
    ),
    _password(
        ("--password ", "curl ", "<password>"),
        r"""--password ["']?([^\s"'-][^\s"']{3,256}+)|<password>([^<\r\n]{4,256}+)</"""
        r"""|curl (?:[^\r\n]{0,300}? )?(?:-u|--user) ["']?[^\s:]{1,64}+:([^\s"']{4,256}+)""",
    ),
    _option("mysql|mariadb", "-p"),
    _option("sshpass|mongo|docker login|podman login|az login|cypher-shell", "-p ?"),
    _option("redis-cli|valkey-cli", "-a "),
    _option("sqlcmd|unzip|zip|mosquitto_", "-P ?"),
    _option("ldap", "-w "),
    _password(  # The second of a pair: a user's password, or a setting's default.
        ("auth", "login", "cred", "pass", "pwd", "secret"),
        r"""(?i)(?:(?:auth|login|cred(?:ential)?s?)["']? ?[=:]? ?[(\[]\s*+[^,()\r\n]{1,64}+"""
        r"""|(?:env|get|setdefault|fill|type)\(["'][^"'\r\n]{0,64}?(?:passw(?:or)?d|_pass|pwd|secret)["'])"""
        r"""(?:,|\) or|\) \|\|)\s*+(?:default=)?(?:"([^"\r\n]{4,256}+)"|'([^'\r\n]{4,256}+)')""",
    ),
    _password(
        ("identified ", "password '"),
        r"(?i)(?:identified(?: with \w{1,32}+)? by|(?:with|login|encrypted) password) '([^'\r\n]{4,256}+)'",
    ),
    _password(
        ("sudo -s", "chpasswd", "password-stdin"),
        r"""echo ["']?(?:\w{1,32}+:(?=.{0,256}chpasswd))?([^\s"']{4,256}+)["']? ?\|"""
        r"[^\r\n|]{0,100}?(?:sudo -S|chpasswd|password-stdin)",
    ),
    Rule(
        "email",
        ("@",),
        re.compile(r"(?<![\w.+-])[\w.+-]++@(?:[\w-]{1,63}+\.){1,8}(?:xn--\w++|[A-Za-z]{2,24}+|[^\W\x00-\x7f]{2,6}\b)"),
        _is_address,
    ),
)
