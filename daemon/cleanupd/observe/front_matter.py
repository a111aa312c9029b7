"""The YAML front matter of a Markdown file."""

import re
from collections.abc import Container

_FENCED = re.compile(r"\s*---[ \t]*(?=\n)(.*?)(?:\n(?:---|\.\.\.)|\Z)", re.DOTALL)
_START_OF_A_FIELD = re.compile(r"\n(?=[^\s#])")


def read_front_matter(text: str, keys: Container[str]) -> dict[str, str]:
    """The first word of each of these fields that has a value.

    Each is parsed alone: pipelines write a title unquoted, and one colon in that makes the whole block invalid YAML.
    """
    fenced = _FENCED.match(re.sub(r"\r\n?", "\n", text))
    if not fenced:
        return {}
    fields = {}
    for field in _START_OF_A_FIELD.split(fenced[1]):
        name, _, source = field.partition(":")
        key = name.rstrip().strip("\"'").lower()
        if key in keys and (value := _first_word(source)):
            fields[key] = value
    return fields


def _first_word(source: str) -> str | None:
    import yaml

    try:
        document = yaml.compose(f"key: {source.expandtabs()}", yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):  # such as a quote that is never closed
        word = re.search(r"""[^\s"']+""", source)
        return word[0] if word else "?"
    assert document
    _, node = document.value[0]
    if not isinstance(node, yaml.ScalarNode):
        return "?"  # a list or a mapping, which must not pass for no value
    if node.tag.startswith("!"):
        return "?"
    words = node.value.split()
    return words[0] if words and not node.tag.endswith(":null") else None
