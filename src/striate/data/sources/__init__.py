"""Where samples and their targets are: folders, tables, arrays and downloads."""
