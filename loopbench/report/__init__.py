"""Terminal, figures, HTML and Perfetto output. Computes no verdicts."""
