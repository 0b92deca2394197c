"""Tables with a sample on each row.

`delimited`, `workbooks` and `frames` each give a `Table`. `columns` says what its columns are for, and
`rows.read_table` makes samples of its rows.
"""
