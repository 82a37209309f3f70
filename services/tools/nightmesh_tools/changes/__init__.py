"""One-line edits, and the record of what a turn changed, for diffs and undo."""
