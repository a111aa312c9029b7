"""Removes secrets and login names from quoted text. Secrets are recognised by their shape, so some are missed."""

import re

_HIDDEN = "[hidden]"
_HOME = re.compile(
    r"""(?<![\w~])(?:
        (?:[a-z]:|/mnt/[a-z]|/[a-z])[\\/]{1,4}Users[\\/]{1,4}(?:[^\\/:'"]{1,40}(?=[\\/])|[^\s\\/'"]+)
      | (?-i:(?:/var|/usr|/export)?/(?:home|Users)/[^\s/'"]+ | /root(?![\w.-]))
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# In the patterns below, the text of the group that matches is kept, and the rest of the match is replaced.
_LOGIN = re.compile(
    r"""(pytest-of-)[^\\/'"]{1,40}(?=[\\/])
      | (pytest-of-|hsperfdata_|torchinductor_|/tmp/pip[-_]build[-_]|/run/media/)[^\s\\/'"]+
      | (?<!\.)(\.\.\.)[^\s\\/'"]{1,40}+(?=[\\/]{1,4}(?:pytest-[0-9]|AppData\b))  # pytest cuts a long value's middle
      | ((?:[\\/]|\b[A-Z]-)-(?:home|Users)-)[^\s\\/'"-]+  # a home directory, as agents put it in a file name
    """,
    re.VERBOSE,
)
_SECRET = re.compile(
    r"""(://[^\s/:?\#]{0,200}+:)(?![0-9]+[/?\#])[^\s'"]{1,200}(?=@[\w\[])
      | (://)[\w.~%-]{20,400}+(?=@)
      | ((?i:authorization['":=\ ]{1,6}(?:basic|token)|bearer)\ )(?=[\w.~+/-]{0,20}[0-9=]|[\w.~+/-]{16})[\w.~+/=-]{8,}
      | ((?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/)[\w/-]+
      | (-----BEGIN\ [A-Z\ ]{0,30}PRIVATE\ KEY-----).*
      | (?: (?<![A-Za-z0-9]) | (?<=\\[nrt]) | (?<=%[0-9A-F]{2}) )
        (?: (?:gh[pousr]_|github_pat_|gl(?:pat|rt|dt|oas)-|xox[abeprs]-|[sr]k_(?:live|test)_|sk-(?:ant|proj)-
                |whsec_|GOCSPX-|ya29\.|AIza)[\w.-]{6,}
          | (?:sk-|npm_|pypi-|hf_|SG\.)(?=[\w.-]{0,30}?[A-Za-z0-9]{20})[\w.-]+
          | (?:AKIA|ASIA)[A-Z0-9]{12,}
          | eyJ[\w-]{8,4000}+\.[\w.-]*
        )
    """,
    re.VERBOSE,
)
_PASSWORD = r"(?:pass(?:word|wd|phrase)|(?-i:\bPwd|_PWD)|_pass)"
_NAME = (
    rf"(?:{_PASSWORD}|secret(?:_\w{{1,20}})?|token|credentials?"
    r"|(?:api|access|private)[_-]?key|(?-i:_KEY)|[?&](?:key|sig))"
)
_SECRET_SETTING = re.compile(
    rf"""((?:{_NAME}(?:\\?['"]\ ?:|\ ?=)|--{_NAME}['"],)\ ?b?\\?['"])[^'"]+  # 'token': 'x', but not token == 'x'
       | ({_NAME}=)(?!None\b|True\b|False\b|b?\\?['"]|\[hidden\])[^\s&;,'")=\]]{{3,}}
       | ((?:{_NAME}(?::|\ =)|--{_NAME})\ ['"]?)(?=[^\s'"]{{0,40}}[0-9])(?![\w/-]+\.\w+:[0-9])[^\s,'")]{{8,}}
       | ({_PASSWORD}(?::|\ =)\ ['"]?)[^\s,'")]{{8,}}+(?=[,'")]|$)
    """,
    re.IGNORECASE | re.VERBOSE,
)


def redact(text: str) -> str:
    text = _LOGIN.sub(lambda found: f"{found[found.lastindex or 0]}USER", text)
    for pattern in (_SECRET, _SECRET_SETTING):
        text = pattern.sub(lambda found: (found[found.lastindex] if found.lastindex else "") + _HIDDEN, text)
    return _HOME.sub("~", text)
