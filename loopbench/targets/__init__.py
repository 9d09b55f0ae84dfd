"""Experiments: a program, a grid of settings and the outcomes that it expects."""
