"""Logs: tables with one row a time step.

`recognition` tells a log from a table of samples, and `files`, `lists` and `memory` gather several.
`reading` runs the rest:

- `columns` and `clocks` say what the columns are, and `rows` reads them
- `recordings` and `timing` sort the rows into unbroken runs, and `steps` puts those on an even grid
- `channels` leaves out counters, `lengths` chooses the window, and `cutting` and `labelling` make the samples
- `segments` makes them instead where each row is to get a class
"""
