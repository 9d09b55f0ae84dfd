"""Undoes what saving did to a program's output.

`files.py` gives the text once `size.py` has passed it, `prefixes.py` gives its lines, and
`powershell.py` mends those that Windows PowerShell rewrote.
"""
