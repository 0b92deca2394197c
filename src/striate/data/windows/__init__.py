"""Long recordings (logs, sound and video) as windows of equal length.

`views` holds the windows and says where each lies. `stretches` decides which are held out together, and
`overlap` finds those that share a time step.
"""
