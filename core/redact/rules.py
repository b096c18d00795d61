"""What a secret looks like.

Run text is hostile, so every pattern takes linear time: a repeat is bounded, or is possessive and can't start
again inside what it has passed over.
"""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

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

    def finds(self, text: str, lowered: str) -> Iterator[Find]:
        if any(map(lowered.__contains__, self.hints)):
            for match in self.pattern.finditer(text):
                group = match.lastindex or 0
                if self.accepts(match):
                    yield Find(*match.span(group), self.kind, match[group])


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.ASCII)


def _is_random(value: str) -> bool:
    """Tells a key from a name such as `sk-learn-compatible-estimator` or `hf_hub_download_to_cache`."""
    return any(len(word) >= 16 or (len(word) >= 6 and not word.isalpha()) for word in re.split("[-_]", value))


def _key(prefixes: str, rest: str) -> Rule:
    """A key that begins with one of `prefixes`. The literal comes first in the pattern, which is far faster."""
    starts = [re.escape(prefix) for prefix in prefixes.split()]
    pattern = "|".join(f"{start}(?<![A-Za-z]{start})" if len(start) < 5 else start for start in starts)
    hints = tuple(prefixes.lower().split())
    return Rule("key", hints, _pattern(f"(?:{pattern}){rest}"), lambda match: _is_random(match[0]))


_STAND_IN = re.compile(
    r"[<\[{$%].*[>\]})]|\$[A-Z_]+|[*x.]+|none|null|true|false|your[-_ ].*", re.IGNORECASE | re.DOTALL
)


def _is_real(match: re.Match[str]) -> bool:
    return bool(match.lastindex) and not _STAND_IN.fullmatch(match[match.lastindex or 0])


def _assigned(kind: Kind, names: str, quoted: str, shortest: int) -> Rule:
    """A value given to a telling name. Without quotes it may be code, so it must hold a digit or look like a .env."""
    value = rf"""(?:"({quoted % '"'})"|'({quoted % "'"})'|([^\s"'`\\&,;()\[\]{{}}<>]{{{shortest},}}+)([(\[])??)"""
    pattern = _pattern(rf"""(?i:{names})["'\]]{{0,2}}[ \t]{{0,8}}(?::[ ]str[ ]=|[:=])[ \t]{{0,8}}{value}""")

    def accepts(match: re.Match[str]) -> bool:
        if (bare := match[3]) is not None:
            is_call = match.string[match.end() : match.end() + 1] in ("(", "[")
            is_variable = (
                match.string[match.start() : match.start(3)].isupper() and match.string[match.start(3) - 1] == "="
            )
            if is_call or bare.startswith("=") or not (is_variable or re.search("[0-9]", bare)):
                return False
        return _is_real(match)

    return Rule(kind, tuple({name.split("[")[-1].split("?")[-1] for name in names.split("|")}), pattern, accepts)


_BASE64 = r"A-Za-z0-9+/=\\\r\n"
_PEM = r"(?: [A-Z0-9]{1,12}){0,3} PRIVATE KEY(?: BLOCK)?-----"
_NAME = r"""[^\s/\\"'`:;,<>|*?$(){}\[\]&]{1,64}"""

WRITTEN = (
    Rule("password", ("://",), _pattern(r"""://[^\s/:"'\[]{0,256}+:([^\s/"]{1,1024})@(?=[\w\[/])"""), _is_real),
    Rule(
        "user",
        ("home", "users"),
        re.compile(
            rf"://[\w.:-]{{1,256}}+/home/|/home/({_NAME})(?<!\.)|/Users/({_NAME})(?<!\.)"
            rf"|:[/\\]{{1,16}}+(?i:users)[/\\]{{1,16}}+({_NAME}(?:(?: [A-Z][\w.-]{{0,32}}){{1,2}}(?=[/\\]))?)(?<!\.)"
        ),
        lambda match: match.lastindex,
    ),
)
"""Rules for text whose `\\n` or `%2F` may be no escape at all. They run on it both as written and decoded."""

RULES = (
    *WRITTEN,
    # To its end line; or, of a key that was cut, as far as there is base64 on either side.
    Rule(
        "private key",
        ("private key",),
        _pattern(rf"-----BEGIN{_PEM}(?:(?:[^-]|-(?!----)){{0,20000}}+-----END{_PEM}|(?:\s*+[{_BASE64}]{{16,}}+)++)"),
    ),
    Rule("private key", ("private key",), _pattern(rf"(?<![{_BASE64}])[{_BASE64}]{{32,}}+-----END{_PEM}")),
    _key("sk-", r"[\w-]{16,}+"),  # OpenAI, Anthropic, OpenRouter, DeepSeek
    _key("hf_ api_org_ gsk_ r8_ fw_ npm_ jina_ e2b_", r"[A-Za-z0-9]{20}[\w-]*+"),
    _key("xai- pplx- tvly- csk- nvapi- fc- pcsk_ lsv2_ tgp_v1_ dop_v1_ glpat- pypi-AgE GOCSPX-", r"[\w-]{20,}+"),
    _key("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{20,}+"),
    _key("sk_live_ sk_test_ rk_live_ rk_test_ whsec_ shpat_", r"\w{16,}+"),
    _key("xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-", r"[\w-]{10,}+"),
    _key("AKIA ASIA", r"[A-Z0-9]{16,}+"),
    _key("AIza ya29.", r"[\w-]{20,}+"),
    _key("SG.", r"[\w-]{20,24}+\.[\w-]{40,}+"),
    _key("dapi", r"[0-9a-f]{32}"),
    Rule("key", ("hooks.slack.com",), _pattern(r"hooks\.slack\.com/services/([\w/]{20,}+)")),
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
        _pattern(r"(?i)bearer {1,8}([\w.~+/=|-]{8,}+)"),
        lambda match: _is_random(match[1].rstrip(".")) and _is_real(match),
    ),
    Rule("token", ("cookie",), _pattern(r"""(?i)cookie["']?: ?["']?([\w.-]{1,64}+=[^\r\n"']{8,}+)""")),
    Rule("token", ("://",), _pattern(r"://([\w-]{20,}+)@")),
    _assigned(
        "key", "api[-_ ]?key|(?:secret|access|account|private)[-_]?key|secret|authorization", r"[^\s%s]{8,4096}+", 12
    ),
    _assigned("token", "token", r"[^\s%s]{16,4096}+", 12),
    _assigned("password", "password|passwd|passphrase", r"[^\r\n%s]{4,256}+", 4),
    Rule(
        "email",
        ("@",),
        re.compile(r"(?<![\w.+-])[\w.+-]++@(?:[\w-]{1,63}+\.){1,8}(?!(?:png|jpe?g|svg|webp)\b)[A-Za-z]{2,24}+"),
    ),
)
