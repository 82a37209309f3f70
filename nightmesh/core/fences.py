"""Quoting text in Markdown, for a prompt or a report."""

import re


def fenced(text: str) -> str:
    """The text as a code block. Its fence is longer than any run of backticks in the text, so none can close it."""
    longest = max(map(len, re.findall(r"`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return "\n".join([fence, text.removesuffix("\n"), fence])
