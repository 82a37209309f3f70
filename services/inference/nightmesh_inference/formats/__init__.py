"""The ways in which a model writes a tool call. Each opens with `<tool_call>`."""

from nightmesh_inference.formats.base import ToolFormat
from nightmesh_inference.formats.hermes import Hermes
from nightmesh_inference.formats.plain import Plain
from nightmesh_inference.formats.xml import Xml


def format_for(prompt: str, *, template_shows_calls: bool = True) -> ToolFormat:
    """The format that a model's own template teaches in a prompt with tools, or else the plain one."""
    if "<tool_call>" not in prompt:
        return Plain()
    if "<function=" in prompt and "<parameter=" in prompt and template_shows_calls:
        return Xml()
    if '"arguments"' in prompt and "<arg_key>" not in prompt:
        return Hermes(template_shows_calls=template_shows_calls)
    return Plain()
