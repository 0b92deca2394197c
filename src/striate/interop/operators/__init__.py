"""What other frameworks' operators mean, in Striate's functions. Nothing here knows a file format.

Values are channels first, as those frameworks have them; `nn.transposes` takes the transposes out again.
Lengths are passed on without being read wherever that is possible, so that one script serves every size.
"""
