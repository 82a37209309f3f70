"""Results in words for a small model: values that it can copy, and never silence."""

from nightmesh.core.plain import enum_word
from nightmesh.v1 import tools_pb2 as pb

UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB")


def command(_: object, response: pb.RunShellResponse) -> str:
    result = response.result
    if result.limit:
        status = f"The command was stopped at its {enum_word(pb.CommandResult.Limit.DESCRIPTOR, result.limit)} limit."
    elif result.exit_code:
        status = f"The command failed with exit code {result.exit_code}."
    else:
        status = "" if result.output.strip() else "The command succeeded and printed nothing. Do not repeat it."
    advice = "To see what was dropped, pipe the command through grep or sed -n." if result.dropped_bytes else ""
    return _paragraph(result.output.rstrip(), status, advice)


def written(_: object, response: pb.WriteFileResponse) -> str:
    return f"Wrote {response.path} ({_amount(response.size_bytes)})."


def edited(_: object, response: pb.EditFileResponse) -> str:
    return f"Edited {response.path} at line {response.line}."


def line_added(_: object, response: pb.AddLineResponse) -> str:
    return f"Added line {response.line} to {response.path}."


def line_removed(_: object, response: pb.RemoveLineResponse) -> str:
    return f"Removed line {response.line} from {response.path}: {response.text}"


def tallied(request: pb.TallyRequest, response: pb.TallyResponse) -> str:
    holding = f" that hold {request.containing!r}" if request.containing else ""
    rows = ["Sorted:", *response.sorted_rows] if response.sorted_rows else []
    rest = _rest(response.count, len(response.sorted_rows), "give `containing`")
    return _paragraph(f"{request.path} has {response.count} rows{holding}.", response.figures, *rows, rest)


def calculated(request: pb.CalculateRequest, response: pb.CalculateResponse) -> str:
    return f"{request.expression} = {response.value}"


def defined(_: object, response: pb.WriteDefinitionsResponse) -> str:
    changes = {"Replaced": response.replaced, "Added": response.added}
    said = [f"{verb} {', '.join(names)} in {response.path}." for verb, names in changes.items() if names]
    return " ".join(said) or f"Wrote {response.path}."


def lines(request: pb.ReadFileRequest, response: pb.ReadFileResponse) -> str:
    if response.end_line == response.total_lines and response.start_line == 1:
        return response.text if response.text.strip() else f"{request.path} is empty."
    more = f" For more, call read_file with start_line {response.end_line + 1}."
    shown = f"Lines {response.start_line} to {response.end_line} of {response.total_lines}."
    return f"{response.text}[{shown}{more if response.end_line < response.total_lines else ''}]"


def tail(request: pb.TailLogRequest, response: pb.TailLogResponse) -> str:
    return response.text if response.text.strip() else f"The end of {request.path} is empty."


def listing(request: pb.ListFilesRequest, response: pb.ListFilesResponse) -> str:
    matching = f" match {request.pattern}" if request.pattern else ""
    depth = "subfolders included" if request.recursive or "/" in request.pattern else "subfolders not searched"
    totals = f"{response.total_files} files and {response.total_folders} folders{matching}"
    entries = [
        f"{entry.path}/" if entry.is_folder else f"{entry.path} ({_amount(entry.size_bytes)})"
        for entry in response.entries
    ]
    rest = _rest(response.total_files + response.total_folders, len(entries), "give a pattern or a subfolder")
    return _paragraph(f"{totals} in {request.path or '.'} ({depth}).", *entries, rest)


def peeks(request: pb.PeekFilesRequest, response: pb.PeekFilesResponse) -> str:
    starts = [
        f"== {file.path}\n{'(a binary file)' if file.binary else file.text or '(empty)'}" for file in response.files
    ]
    rest = _rest(response.total_files, len(starts), "call list_files")
    return _paragraph(f"{response.total_files} files match {request.pattern}.", *starts, rest)


def matches(request: pb.SearchFilesRequest, response: pb.SearchFilesResponse) -> str:
    found = [f"{match.path}:{match.line}: {match.text}" for match in response.matches]
    rest = _rest(response.total_matches, len(found), "give a path or a pattern")
    return _paragraph(f"{response.total_matches} lines hold {request.text!r}.", *found, rest)


def size(request: pb.DirSizeRequest, response: pb.DirSizeResponse) -> str:
    amounts = f"{_amount(response.size_bytes)} in {response.files} files, {_amount(response.disk_bytes)} on disk"
    return f"{request.path or '.'} holds {amounts}."


def space(_: object, response: pb.DiskSpaceResponse) -> str:
    free, used, total = map(_amount, (response.free_bytes, response.used_bytes, response.total_bytes))
    return f"Free: {free}. Used: {used}. Total: {total}."


def processes(_: object, response: pb.ProcessesResponse) -> str:
    found = [f"{process.name} (pid {process.pid}, {_amount(process.memory_bytes)})" for process in response.processes]
    rest = _rest(response.total, len(found), "give a name")
    return _paragraph(f"{response.total} processes on {response.scope}, largest first.", *found, rest)


def ports(_: object, response: pb.PortsResponse) -> str:
    found = [f"{port.protocol} port {port.port} on {port.address} {port.process}".rstrip() for port in response.ports]
    return _paragraph(f"{response.total} listening ports on {response.scope}.", *found)


def noted(_request: object, _response: object) -> str:
    return "The note is kept."


def notes(_: object, response: pb.ReadNotesResponse) -> str:
    return _paragraph(*(f"- {note}" for note in response.notes)) or "There are no notes."


def _amount(size_bytes: int) -> str:
    power = min(max(size_bytes.bit_length() - 1, 0) // 10, len(UNITS) - 1)
    return f"{size_bytes / 1024**power:.1f} {UNITS[power]}" if power else f"{size_bytes} bytes"


def _rest(total: int, shown: int, how: str) -> str:
    return f"[{total - shown} more are not shown; to see them, {how}.]" if total > shown else ""


def _paragraph(*parts: str) -> str:
    return "\n".join(filter(None, parts))
