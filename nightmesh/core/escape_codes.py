"""Text that comes from a terminal brings its colours, which must not reach a prompt, a memory or a commit's subject."""

import re

ESCAPE_CODES = re.compile(
    r"(\x1b\[|\x9b)[0-?]*[ -/]*[@-~]?"  # colours and cursor movements, even if cut short
    r"|(\x1b[]PX^_]|\x9d)[^\x07\x1b\x9c\n]*(?=[\x07\x1b\x9c])"  # titles and links, only if they are closed
    r"|\x1b[ -/]*[0-~]?"
    r"|\r(?=\n)"
    r"|[\x00-\x08\x0e-\x1f\x7f-\x9f]"  # control characters that are not white space
    r"|[\u202a-\u202e\u2066-\u2069]"  # those that reverse the direction of text
)


def without_escape_codes(text: str) -> str:
    return ESCAPE_CODES.sub("", text)
