"""Finds the products in Inductor's schedule whose next kernel can be their epilogue.

It looks after Inductor has chosen its kernels and layouts, and changes none of them. So the fused
kernel's rival is exactly what Inductor would have run. hone/_seams/fusing.py writes the code.
"""


class UnfusableError(Exception):
    """A kernel does something that an epilogue cannot."""
