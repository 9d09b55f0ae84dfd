"""Undoes what saving did to a program's output.

`files.py` gives the text, `prefixes.py` its lines, and `powershell.py` mends those that Windows
PowerShell rewrote.
"""
