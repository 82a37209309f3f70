"""Quoting text in Markdown, for a prompt or a report."""

import re


def fenced(text: str) -> str:
    """In a fence that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])
    return "\n".join([fence, text.removesuffix("\n"), fence])
