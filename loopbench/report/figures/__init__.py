"""The plots, drawn with matplotlib. Start at `plots`, which lists their kinds and renders them."""
