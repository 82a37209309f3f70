"""Reading and writing English and Chinese by rule: statements, structure, quotations and dates. No I/O."""
