"""What the page's explorer shows of an experiment. Start at `packing`, which fits it to the page.

`orders` has the printed calls, `charts` the lattice and the traced call, and `marks` what both
share. Every text is worded here, and templates/explorer.js only places it. The names of the
fields are the script's too.
"""
