"""What a program is made of: views of buffers, formulas over views, and steps of kernel calls."""
