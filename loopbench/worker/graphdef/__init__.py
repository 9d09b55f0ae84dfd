"""Changes a copy of a program's GraphDef: its setting, its prints, the length of its loops, and
where its large constants are kept. Start at `rewrite`."""
