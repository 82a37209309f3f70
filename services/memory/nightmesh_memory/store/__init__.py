"""The rules of the record store, as changes to a draft. No I/O."""
