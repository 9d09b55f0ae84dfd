"""Drains an input pipeline and changed copies of it, and records which sample arrived where.

Start at `draining`. `stages` finds what can be changed, and `sequential` changes it.
"""
