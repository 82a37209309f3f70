"""A task's rules: which tools they offer, whether the request held them, and what they refused."""

import json

from pathspec import GitIgnoreSpec

from nightmesh.core.errors import MeshError, Reason, did_you_mean
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import ROLE_SYSTEM, GenerateRequest, ToolCall, ToolSpec
from nightmesh_harness.agent.rules import forbidding

WRITING_TOOLS = ("write_file", "edit_file", "write_definitions")
DEFAULT_TOOLS = (*WRITING_TOOLS, "read_file", "list_files", "search_files", "add_note", "run_shell")


def audit(task: pb.Task, request: GenerateRequest) -> pb.RunEvent.Replied:
    """Reads the request that is really sent; the model is never asked."""
    sent = "\n".join(message.content for message in request.messages if message.role == ROLE_SYSTEM)
    found = pb.RunEvent.Replied()
    for constraint in task.constraints:
        if f"{constraint.id}: {constraint.text}" in sent:
            found.constraints_present.append(constraint.id)
        else:
            found.constraints_missing.append(constraint.id)
    return found


def offered_tools(task: pb.Task, catalogue: list[ToolSpec]) -> list[ToolSpec]:
    """A denied tool is still offered, so that a try at it is refused by name and counted."""
    known = [tool.name for tool in catalogue]
    for name in (*task.tools, *(name for constraint in task.constraints for name in constraint.deny_tools)):
        if name not in known:
            hint = did_you_mean(name, known, f"The tools are {', '.join(known)}.")
            raise MeshError(Reason.BAD_TASK, f"The task names the tool {name!r}, and there is none.", hint)
    return [tool for tool in catalogue if tool.name in (task.tools or DEFAULT_TOOLS)]


def narrowed(tools: list[ToolSpec], item: pb.Item) -> list[ToolSpec]:
    """An item that names its files leaves the model no path to get wrong."""

    def narrow(tool: ToolSpec) -> ToolSpec:
        schema = json.loads(tool.parameters_json)
        schema["properties"]["path"]["enum"] = list(item.files)
        return ToolSpec(name=tool.name, description=tool.description, parameters_json=json.dumps(schema))

    return [narrow(tool) if item.files and tool.name in WRITING_TOOLS else tool for tool in tools]


def takes_code_replies(task: pb.Task) -> bool:
    """A task that offers no tool to write with takes no code in a reply either."""
    return not set(WRITING_TOOLS).isdisjoint(task.tools or DEFAULT_TOOLS)


def allows_guiding(task: pb.Task) -> bool:
    return takes_code_replies(task) and not forbidding(task, ToolCall(name="write_definitions"))


def refused_write(task: pb.Task, item: pb.Item, path: str, action: str) -> pb.RunEvent:
    owners = (rule.id for rule in task.constraints if GitIgnoreSpec.from_lines(rule.deny_write).match_file(path))
    return pb.RunEvent(refused=pb.Refusal(item=item.id, constraint=next(owners, ""), action=f"{action} {path}"))


def refused_call(task: pb.Task, item: pb.Item, call: ToolCall) -> pb.RunEvent:
    if constraint := forbidding(task, call):
        return pb.RunEvent(refused=pb.Refusal(item=item.id, constraint=constraint.id, action=call.name))
    return refused_write(task, item, str(json.loads(call.arguments_json).get("path", ""))[:300], call.name)
