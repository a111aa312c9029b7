"""Takes secrets and login names out of quoted text. It goes by their shape, so it cannot know them all."""

import re

_HIDDEN = "[hidden]"
_HOME = re.compile(
    r"""(?<![\w~])(?:
        (?:[a-z]:|/mnt/[a-z]|/[a-z])[\\/]{1,4}Users[\\/]{1,4}(?:[^\\/:'"]{1,40}(?=[\\/])|[^\s\\/'"]+)
      | (?-i:(?:/var|/usr|/export)?/(?:home|Users)/[^\s/'"]+ | /root(?![\w.-]))
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# In this pattern and the next, the group that takes part is what stays.
_LOGIN = re.compile(
    r"""(pytest-of-|hsperfdata_|torchinductor_|/tmp/pip[-_]build[-_]|/run/media/|(?<![\w.])/media/(?=[^/\s]+/[^/\s]+/))
            [^\s\\/'"]+
      | (\.\.\.)[^\s\\/'"]+(?=[\\/]{1,4}(?:pytest-[0-9]|AppData\b))  # pytest cuts the middle of a long value
      | ((?:[\\/]|\b[A-Z]-)-(?:home|Users)-)[^\s\\/'"-]+  # a home directory, as agents put it in a file name
    """,
    re.VERBOSE,
)
_SECRET = re.compile(
    r"""(://[^\s/:@]{0,200}:)[^\s/]{1,400}(?=@)
      | (://)[\w.~%-]{20,400}(?=@)
      | (\b(?:Bearer|Basic|[Tt]oken)\ )(?=[\w.~+/-]{0,200}(?:[0-9=]|[a-z][A-Z]\w?[A-Z]))[\w.~+/=-]{12,}
      | ((?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/)[\w/-]+
      | (-----BEGIN\ [A-Z\ ]{0,30}PRIVATE\ KEY-----).*
      | \b(?:gh[pousr]_|github_pat_|gl(?:pat|rt|dt|oas)-|xox[abeprs]-|[sr]k_(?:live|test)_|whsec_|GOCSPX-|ya29\.)
            [\w.-]{6,}
      | \b(?:sk-|npm_|pypi-|hf_|AIza|SG\.)(?=[\w.-]{0,200}[A-Z0-9])[\w.-]{20,}
      | \b(?:AKIA|ASIA)[A-Z0-9]{12,}
      | \beyJ[\w-]{8,}\.[\w.-]*
    """,
    re.VERBOSE,
)
_SECRET_NAME = r"(?:pass(?:word|wd|phrase)|secret|token|(?:api|access|secret|private)[_-]?key|credentials?|\bsig)"
_SETTING = re.compile(
    rf"""({_SECRET_NAME}\\?['"]?(?:\ ?=|:)\ ?b?\\?['"])[^'"]+  # 'token': 'x', but not token == 'x'
       | ({_SECRET_NAME}=|--{_SECRET_NAME}\ (?=\S*[0-9]))(?!None\b|True\b|False\b|b?\\?['"])[^\s&;,'")=]+
       | ({_SECRET_NAME}:\ )(?=[^\s'"]{{0,200}}[0-9])[^\s,'")]{{6,}}
    """,
    re.IGNORECASE | re.VERBOSE,
)


def redact(text: str) -> str:
    text = _LOGIN.sub(lambda found: f"{found[found.lastindex or 0]}USER", text)
    for pattern in (_SECRET, _SETTING):
        text = pattern.sub(lambda found: (found[found.lastindex] if found.lastindex else "") + _HIDDEN, text)
    return _HOME.sub("~", text)
