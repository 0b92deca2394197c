"""Logs: tables with one row a time step.

`recognition` tells a log from a table of samples; `files` and `memory` gather several. `reading` runs the
rest. `columns` and `clocks` say what the columns are, and `rows` reads them. `recordings` and `timing` sort
the rows into unbroken runs, `steps` puts those on an even grid, and `cutting` and `labelling` make windows.
"""
