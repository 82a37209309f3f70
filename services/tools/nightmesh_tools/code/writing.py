"""WriteDefinitions, and the warning that follows any other write that leaves a source file broken."""

from pathlib import Path

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.code.languages import language_of
from nightmesh_tools.code.outline import Outline
from nightmesh_tools.code.placing import place, require_syntax
from nightmesh_tools.code.sources import MAX_SOURCE_BYTES, read_source
from nightmesh_tools.files.writing import write_file
from nightmesh_tools.workspaces.workspace import Workspace


def write_definitions(workspace: Workspace, request: pb.WriteDefinitionsRequest) -> pb.WriteDefinitionsResponse:
    language = language_of(request.path)
    if language is None:
        message = f"{request.path} is not in a language whose definitions can be read."
        raise MeshError(Reason.FILE_UNUSABLE, message, "Call write_file or edit_file.")
    if len(request.code) > MAX_SOURCE_BYTES:
        raise MeshError(Reason.TOO_LARGE, "The code is over 1 MiB.", "Send one definition at a time.")
    try:
        source = read_source(workspace.root, request.path)
    except MeshError as error:
        if error.reason is not Reason.FILE_NOT_FOUND:
            raise
        source = ""

    response = pb.WriteDefinitionsResponse()
    if source.strip():
        placement = place(source, request.code, language, request.replaceable)
        content = placement.source.decode()
        response = pb.WriteDefinitionsResponse(replaced=placement.replaced, added=placement.added, kept=placement.kept)
    else:
        require_syntax(request.code, language)
        content = request.code.strip("\n") + "\n"
    response.path = write_file(workspace, pb.WriteFileRequest(path=request.path, content=content)).path
    return response


def syntax_warning(root: Path, path: str) -> str:
    language = language_of(path)
    try:
        errors = Outline(read_source(root, path).encode(), language).syntax_errors() if language else []
    except MeshError:
        return ""
    return f"It may not parse: look at line {errors[0].start_point.row + 1}." if errors else ""
